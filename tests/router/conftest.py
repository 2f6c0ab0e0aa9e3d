import asyncio

import pytest

from tests.support.workshop import Workshop


@pytest.fixture(autouse=True)
def no_extras(clean_slate, monkeypatch):
    monkeypatch.setenv("NOLA_EMBED", "0")
    monkeypatch.setenv("NOLA_NEEDLE", "0")


@pytest.fixture
def shop():
    return Workshop()


@pytest.fixture(params=["blocking", "awaited"])
def handle(request):
    def run(router, query, **options):
        if request.param == "blocking":
            return router.handle(query, **options)
        return asyncio.run(router.handle_async(query, **options))

    return run
