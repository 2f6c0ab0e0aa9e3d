import os
import subprocess
import sys
import threading

import pytest

from nola_core import ask, configure, define_config, gather, using
from nola_core.config import discovery
from nola_providers import mock_provider
from tests.support.asking import raises

CONFIG = """\
import os
from nola_core import define_config
from nola_providers import mock_provider
os.environ["LOADS"] = os.environ.get("LOADS", "") + "x"
config = define_config(model=mock_provider(lambda r: os.environ.get("WORD", "file")), system="From the file.")
"""


def says(word):
    return mock_provider(lambda request: word)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "nola.config.py").write_text(CONFIG, encoding="utf-8")
    discovery.search_from(tmp_path / "src")
    return tmp_path


def test_the_file_loads_once_however_many_threads_race(project):
    assert gather([ask("x")] * 32).run() == ["file"] * 32
    assert os.environ["LOADS"] == "x"


@pytest.mark.parametrize("marker", ["pyproject.toml", ".git"])
def test_the_search_stops_at_a_projects_root(project, marker):
    (project / "src" / marker).touch()
    with raises("NOLA3003"):
        ask("x").run()


def test_a_script_looks_from_its_own_folder_and_not_the_working_one(project, tmp_path_factory):
    code = "import nola_core; print(nola_core.ask('x').run())"
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    for folder in project / "src", elsewhere:
        (folder / "main.py").write_text(code, encoding="utf-8")

    def run(*args, cwd):
        return subprocess.run([sys.executable, *args], cwd=cwd, capture_output=True, text=True)

    assert run(project / "src" / "main.py", cwd=elsewhere).stdout == "file\n"
    assert run("-c", code, cwd=project).stdout == "file\n"
    failed = run(elsewhere / "main.py", cwd=project).stderr
    assert "NOLA3003" in failed and failed.count('File "') == 1


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root can give a file away")
def test_a_planted_config_is_never_loaded(project):
    project.chmod(0o1777)
    os.chown(project / "nola.config.py", 12345, -1)
    with raises("NOLA3003"):
        ask("x").run()
    assert "LOADS" not in os.environ


@pytest.mark.parametrize(
    "text", ["WORD=café\nREAL=dotenv", "\ufeffexport WORD='café'\r\n\r\n# note\r\nREAL = dotenv\r\n"]
)
def test_dotenv_loads_first_and_real_variables_win(project, text):
    os.environ["REAL"] = "real"
    (project / ".env").write_bytes(text.encode())
    assert ask("x").run() == "café" and os.environ["REAL"] == "real"
    assert discovery.from_dotenv("WORD") and not discovery.from_dotenv("REAL")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (".env", b"A=1\n\nKEY 'sk-planted\n", ".env:3"),
        (".env", b"<<<<<<< HEAD\nKEY=sk-planted\n=======\n", "git conflict"),
        (".env", "KEY=sk-planted".encode("utf-16"), "UTF-8"),
        ("nola.config.py", b"\nkey = 'sk-planted\n", "nola.config.py:2"),
        ("nola.config.py", b"<<<<<<< HEAD\n", "git conflict"),
        ("nola.config.py", CONFIG.encode("utf-16"), "UTF-8"),
        ("nola.config.py", b"import missing_module", "missing_module"),
        ("nola.config.py", b"config = {}", "define_config"),
        ("nola.config.py", b"import nola_core\nnola_core.ask('x').run()", "while it loads"),
        ("nola.config.py", b"import nola_core\nconfig = nola_core.define_config('gpt')", "nola.config.py:2"),
    ],
)
def test_a_broken_file_names_the_cause(project, name, content, expected):
    (project / name).write_bytes(content)
    with raises("NOLA3003") as caught:
        ask("x").run()
    assert expected in str(caught.value) and "sk-planted" not in str(caught.value)


def test_nola_config_names_the_file(project, tmp_path):
    os.environ["NOLA_CONFIG"] = str(tmp_path / "missing.py")
    with raises("NOLA3003"):
        ask("x").run()


@pytest.mark.parametrize(
    "keys", [{"model": {"fast": says("x")}}, {"timeout": 0}, {"max_turns": "3"}, {"observers": print}, {"retries": 1}]
)
def test_keys_are_checked(keys):
    with raises("NOLA3003"):
        define_config(**{"model": says("x"), **keys})
    with raises("NOLA3003"), using(**keys):
        pass


def test_layers_inherit_and_collect(project):
    inner = says("inner")
    configure(model={"default": says("default"), "fast": says("fast")})
    with using(max_turns=2) as outer_receipts:
        assert ask("x").with_model("fast").run() == "fast"
        with using(model=inner) as inner_receipts:
            assert ask("x").run() == "inner"
    assert inner.requests[0].system.endswith("From the file.")
    assert (len(outer_receipts), len(inner_receipts), ask("x").run()) == (2, 1, "default")
    with raises("NOLA3004") as caught:
        ask("x").with_model("fats").run()
    assert "`fast`" in caught.value.hint


def test_force_model_beats_everything_under_it():
    with using(model={"default": says("default"), "test": says("test")}, force_model="test"), using(model=says("app")):
        assert [ask("x").run(), ask("x").with_model(says("own")).run(), ask("x").with_model("no").run()] == ["test"] * 3


@pytest.mark.parametrize("all_threads", [False, True])
def test_using_holds_for_one_thread_or_for_all(all_threads):
    configure(model=says("outside"))
    answers = []
    with using(model=says("inside"), all_threads=all_threads) as receipts:
        thread = threading.Thread(target=lambda: answers.append(ask("x").run()))
        thread.start()
        thread.join()
    assert answers == ["inside" if all_threads else "outside"] and len(receipts) == all_threads
    assert ask("x").run() == "outside"
