"""Files as people really save them give the same result as clean ones, or a message that names the cause."""

import json
import sys

import pytest

from nola_core import NolaError, using
from nola_core.compiler.importer import PynLoader
from nola_core.config import discovery, settings
from nola_core.runs import new_run
from nola_providers import mock_provider, record, replay, tool_calls
from tests.support.cli import nola, nola_process, process, write_files

MAIN = '''\
# The counter of a workshop.
import os

`You work at the café.`


def price(part: str) -> int:
    """The price of a part, in the café's list.

    Args:
        part: what it is called
    """
    return 7


def result(job="crème", encoding=None):
    total = ask `
        the price, déjà vu,
          of
    ` job [price]
        : int
    return [total, ask `a greeting`, os.environ.get("SHOP")]


if __name__ == "__main__":
    print(ascii(result()))
'''
CONFIG = """\
from nola_core import define_config
from nola_providers import replay

config = define_config(
    model=replay("nola.replay.jsonl"), system="Be naïve."
)
"""
ROUTING = """\
from nola_core import define_config
from nola_providers import mock_provider, tool_calls

config = define_config(mock_provider(lambda request: tool_calls(("get_order", {"text": request.tools[0].description}))))
"""
ABOUT = "Find an order of the café."
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOLS = [{"name": "get_order", "description": ABOUT, "parameters": SCHEMA}]
SHOP = f'def get_order(text: str) -> str:\n    """{ABOUT}"""\n    return text\n'
FILES = {
    "main.pyn": MAIN,
    "nola.config.py": CONFIG,
    ".env": "# The shop\nSHOP=Café\n",
    "pyproject.toml": "",
    "route/nola.config.py": ROUTING,
    "route/tools.json": json.dumps(TOOLS, indent=4, ensure_ascii=False) + "\n",
    "route/shop_tools.py": SHOP,
    "route/shop_tools.pyn": SHOP,
}
LEDGER = "nola.replay.jsonl"
RIGHT = [7, "Grüß dich", "Café"]
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}

HARMLESS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "blank lines": lambda text: f"\n \n{text}\n\t\n".encode(),
    "no last LF": lambda text: text.rstrip().encode(),
}
FOR_PYTHON = {
    "coding line": lambda text: f"# -*- coding: cp1252 -*-\n{text}".encode("cp1252"),
    "coding line and CR": lambda text: f"# coding: cp1252\n{text}".replace("\n", "\r").encode("cp1252"),
}
# Each with the words that name its cause.
HARMFUL = {
    "cp1252": (lambda text: text.encode("cp1252"), "UTF-8"),
    "UTF-16": (lambda text: text.encode("utf-16"), "UTF-8"),
    "UTF-16 with no BOM": (lambda text: text.encode("utf-16-le"), "UTF-8"),
    "conflict": (lambda text: f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> main\n".encode(), "conflict"),
}
SAVERS = HARMLESS | FOR_PYTHON | {name: save for name, (save, _) in HARMFUL.items()}


def result_of(folder):
    namespace = {"__name__": "main"}
    exec(PynLoader("main", str(folder / "main.pyn")).get_code(), namespace)
    return namespace["result"]()


def run(folder):
    discovery.search_from(folder)
    settings.reset()
    return result_of(folder)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.delitem(sys.modules, "shop_tools", raising=False)
    folder = write_files(tmp_path / "mön café [1] #%", FILES)
    script = [tool_calls(("price", {"part": "é"})), 7, "Grüß dich"]
    with using(model=record(mock_provider(script), folder / LEDGER), system="Be naïve."):
        result_of(folder)
    return folder


def save(path, form):
    path.write_bytes(SAVERS[form](path.read_text(encoding="utf-8")))


def route(project, name):
    settings.reset()
    return nola("route", "find order 3", "--tools", name, "--json", cwd=project / "route")


@pytest.mark.parametrize(
    ("name", "form"),
    [(name, form) for name in ("main.pyn", "nola.config.py") for form in HARMLESS | FOR_PYTHON]
    + [(name, form) for name in (".env", LEDGER) for form in HARMLESS if (name, form) != (LEDGER, "CR")],
)
def test_a_program_gives_the_same_result(project, name, form):
    save(project / name, form)
    assert run(project) == RIGHT


@pytest.mark.parametrize("name", ["main.pyn", "nola.config.py", ".env", LEDGER])
@pytest.mark.parametrize("form", HARMFUL)
def test_a_program_names_the_file_and_the_cause(project, name, form):
    save(project / name, form)
    with pytest.raises(NolaError, match=HARMFUL[form][1]) as caught:
        run(project)
    assert caught.value.diagnostic.path == str(project / name)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (HARMLESS["CR"], "CR alone"),
        (lambda text: text.replace("\n", "").encode(), "several entries"),
        (lambda text: json.dumps(json.loads(text.split("\n")[0]), indent=2).encode(), "over several lines"),
        (lambda text: text.encode("ascii", "ignore").decode().encode("utf-16-le"), "UTF-16"),
    ],
)
def test_a_ledger_that_was_saved_wrongly_is_left_whole_and_no_line_is_blamed(project, change, cause):
    content = change((project / LEDGER).read_text(encoding="utf-8"))
    write_files(project, {LEDGER: content})
    for command in ("show", "prune"):
        done = nola("ledger", command, cwd=project)
        assert done.code == 1 and cause in done.err and "delete" not in done.err
    with using(model=record(mock_provider([]), project / LEDGER)), pytest.raises(NolaError, match=cause):
        result_of(project)
    assert (project / LEDGER).read_bytes() == content


@pytest.mark.parametrize("form", ["BOM", "CRLF", "blank lines", "no last LF"])
def test_a_ledger_can_be_added_to_and_pruned(project, form):
    save(project / LEDGER, form)
    new_run()
    with using(model=record(mock_provider([8, "Servus"]), project / LEDGER), system="Be naïve."):
        result_of(project)
    assert "dropped 2 recordings, leaving 2" in nola("ledger", "prune", cwd=project).out
    with using(model=replay(project / LEDGER), system="Be naïve."):
        assert result_of(project)[:2] == [8, "Servus"]


@pytest.mark.parametrize(
    ("name", "form"),
    [("tools.json", form) for form in (*HARMLESS, "UTF-16")]
    + [(name, form) for name in ("shop_tools.py", "shop_tools.pyn") for form in HARMLESS | FOR_PYTHON],
)
def test_a_tools_file_gives_the_same_call(project, name, form):
    save(project / "route" / name, form)
    assert json.loads(route(project, name).out)["calls"][0]["args"] == {"text": ABOUT}


@pytest.mark.parametrize(
    ("name", "form"),
    [("tools.json", "cp1252"), ("tools.json", "conflict"), ("shop_tools.py", "UTF-16"), ("shop_tools.py", "cp1252")]
    + [("shop_tools.pyn", form) for form in HARMFUL],
)
def test_a_tools_file_is_named_with_the_cause(project, name, form):
    save(project / "route" / name, form)
    done = route(project, name)
    assert done.code == 1 and name in done.err and HARMFUL[form][1] in done.err


def test_a_tools_file_may_have_types_in_capitals(project):
    write_files(
        project, {"route/tools.json": json.dumps(TOOLS).replace("object", "OBJECT").replace("string", "STRING")}
    )
    assert json.loads(route(project, "tools.json").out)["calls"][0]["args"] == {"text": ABOUT}


def test_a_miss_says_when_the_difference_cannot_be_seen(project):
    write_files(project, {"main.pyn": MAIN.replace("è", "e\u0300")})
    with pytest.raises(NolaError, match="characters that look alike"):
        run(project)


def test_a_tools_file_shows_the_place_that_is_not_json(project):
    write_files(project, {"route/tools.json": '[\n  {“name”: "a"}\n]'})
    assert '2 |   {“name”: "a"}\n  |    ^' in route(project, "tools.json").err


@pytest.mark.parametrize("form", ["BOM", "CRLF", "CR", "tabs", "coding line"])
def test_fmt_and_build_keep_the_result(project, form):
    save(project / "main.pyn", form)
    (project / "route/shop_tools.pyn").unlink()
    assert nola("fmt", cwd=project).code == nola("build", cwd=project).code == 0
    assert run(project) == RIGHT
    namespace = {"__name__": "main"}
    exec(compile((project / "dist/main.py").read_bytes(), "main.py", "exec"), namespace)
    assert namespace["result"]() == RIGHT


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, file names are always Unicode")
def test_check_finds_a_file_with_an_accent_in_a_locale_that_is_not_utf8(tmp_path):
    folder = write_files(tmp_path / "café", {"zoé.pyn": "count: int = `a`\n", "pyproject.toml": ""})
    findings = json.loads(nola_process("check", "--format", "json", cwd=folder, env=ASCII_LOCALE).out)
    assert [(each["code"], each["line"]) for each in findings] == [("invalid-assignment", 1)]


@pytest.mark.parametrize("command", ["check", "fmt", "build"])
def test_a_suffix_in_capitals_is_not_passed_over(project, command):
    write_files(project, {"other.PYN": "x = `a`\n"})
    done = nola(command, cwd=project)
    assert done.code == 1 and "rename it to other.pyn" in done.err


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, file names and the environment are always Unicode")
def test_a_locale_that_is_not_utf8(project):
    def command(*words, cwd=project):
        return nola_process(*words, cwd=cwd, env={**ASCII_LOCALE, "NOLA_EMBED": "0", "NOLA_NEEDLE": "0"})

    refused = command("run")
    assert refused.code == 1 and refused.err.startswith(".env: error NOLA3003") and "PYTHONUTF8=1" in refused.err
    (project / ".env").unlink()
    right = ascii([*RIGHT[:2], None]) + "\n"
    assert command("run").out == right
    assert (
        process(sys.executable, "-c", "import main; print(ascii(main.result()))", cwd=project, env=ASCII_LOCALE).out
        == right
    )
    assert r"Gr\xfc\xdf dich" in command("ledger", "show").out
    routed = command("route", "order", "--tools", "tools.json", "--json", cwd=project / "route")
    assert json.loads(routed.out)["calls"][0]["args"] == {"text": ABOUT}
    assert "would reformat main.pyn" in command("fmt", "--check").out
