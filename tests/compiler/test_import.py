import importlib
import inspect
import os
import pkgutil
import subprocess
import sys
import traceback

import pytest

import nola_core
from nola_providers import mock_provider


@pytest.fixture
def load(tmp_path, monkeypatch):
    nola_core.install()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(sys, "pycache_prefix", None)

    def load(source):
        (tmp_path / "sample.pyn").write_text(source, encoding="utf-8")
        sys.modules.pop("sample", None)
        importlib.invalidate_caches()
        return importlib.import_module("sample")

    yield load
    sys.modules.pop("sample", None)


def test_a_program_runs(load):
    model = mock_provider(["Brompton", {"fault": "Bent rim"}])
    module = load(
        "infer def take_in(.message: str, bay: int = 2) -> str:\n"
        "    `Never guess.`\n"
        "    .bike = ask `the make`: str\n"
        "    return ask book(`the fault`: str, bay)\n"
        "def book(fault: str, bay: int):\n"
        "    return `${fault} in bay ${bay}`\n"
    )
    with nola_core.using(model=model):
        assert module.take_in("It wobbles.").run() == "Bent rim in bay 2"
    assert all(words in model.requests[1].prompt for words in ("It wobbles.", "Never guess.", "Brompton"))


def test_install_is_idempotent_and_modules_are_listed(load, tmp_path):
    load("")
    hooks = list(sys.path_hooks)
    nola_core.install()
    assert sys.path_hooks == hooks
    assert [module.name for module in pkgutil.iter_modules([str(tmp_path)])] == ["sample"]


def test_the_cache_follows_the_source_and_survives_damage(load, tmp_path):
    assert load("x = `a`").x == "a"
    assert load("x = `b`").x == "b"
    [cache] = tmp_path.glob("__pycache__/sample.pyn.*.pyc")
    cache.write_bytes(cache.read_bytes()[:-5])
    assert load("x = `b`").x == "b"


def test_a_warm_import_loads_no_compiler(load, tmp_path):
    load("x = `a`")
    program = "import sample, sys; print(sample.x, [m for m in sys.modules if 'scanner' in m or 'lowering' in m])"
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": ""}
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, encoding="utf-8")
    assert output == "a []\n"


def test_a_traceback_has_the_users_line_and_columns(load):
    with pytest.raises(NameError) as caught:
        load("infer def f(): pass\né = ..`日本語`\n    `ü ${1}` missing: int\n")
    frame = traceback.extract_tb(caught.tb)[-1]
    assert (frame.lineno, "    `ü ${1}` missing".encode()[frame.colno : frame.end_colno]) == (3, b"missing")


def test_an_ask_over_lines_is_blamed_on_its_keyword(load):
    with nola_core.using(model=mock_provider([ZeroDivisionError()])), pytest.raises(Exception) as caught:
        load("\nx = ask `a`\n    `b`\n    : int\n")
    assert [frame.lineno for frame in traceback.extract_tb(caught.tb) if frame.filename.endswith(".pyn")] == [2]


def test_an_error_of_pythons_compiler_is_coded_and_placed(load):
    with pytest.raises(SyntaxError) as caught:
        load("é = `é`; return 1\n")
    assert (caught.value.code, caught.value.lineno, caught.value.offset) == ("NOLA1001", 1, 10)


def test_pydantic_reads_attribute_docstrings(load):
    module = load(
        "from pydantic import BaseModel\n"
        "infer def shifts_the_lines(): pass\n"
        "class Job(BaseModel, use_attribute_docstrings=True):\n"
        "    fault: str\n"
        '    """What is wrong."""\n'
        "    infer def price(self):\n"
        "        return ask `what's the price (\nof` self: int\n"
    )
    assert module.Job.model_fields["fault"].description == "What is wrong."
    assert inspect.getsource(module.Job).startswith("class Job(")
