import pytest

from nola_providers.journals.runs import journal
from tests.support.needs import needs
from tests.support.postgres import Postgres, find_programs


@pytest.fixture(scope="session")
def postgres():
    needs(find_programs(), "PostgreSQL is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """Where an empty journal is, in each database."""
    return request.getfixturevalue("postgres").new_store() if request.param == "postgres" else str(tmp_path / "runs.db")


@pytest.fixture
def runs(tmp_path):
    return journal(tmp_path / "runs.db")
