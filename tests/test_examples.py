"""The examples run offline under the root config, and live once it is edited as its docstring says."""

import csv
import json
import shutil
import sys
from pathlib import Path

import pytest

from nola_core import ask
from tests.support.asking import raises
from tests.support.chat import said
from tests.support.cli import nola_process, process
from tests.support.server import Response, serve

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
SAMPLE = (EXAMPLES / "labelling" / "reviews.csv").read_text("utf-8")


def run(name, *args, cwd, root=ROOT, **options):
    return nola_process("run", root / "examples" / name, *args, cwd=cwd, **options)


def labelled(folder):
    with (folder / "reviews.labelled.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def evaluate(root, **options):
    folder = root / "examples" / "evaluation"
    plugin = ["-p", "nola_cli.pytest_plugin", "-p", "no:cacheprovider"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **options}
    return process(sys.executable, "-m", "pytest", "-qs", *plugin, folder, cwd=root, env=env)


def copy_with_server(folder, server, live):
    shutil.copytree(EXAMPLES, folder / "examples")
    config = (ROOT / "nola.config.py").read_text("utf-8").replace("\nLIVE = False", f"\nLIVE = {live}")
    config = config.replace('openai("gpt-6.2-sol")', f'openai("served", base_url="{server.url}")')
    (folder / "nola.config.py").write_text(config, encoding="utf-8")
    return folder


def test_the_root_config_does_not_reach_other_tests():
    with raises("NOLA3003"):
        ask("anything").run()


@pytest.mark.parametrize(("typed", "outcome"), [("Y\n", "on their way back"), ("", "A colleague")])
def test_the_support_agent_refunds_only_after_a_yes(tmp_path, typed, outcome):
    code, out, err = run("support_agent", cwd=tmp_path, input=typed)
    assert code == 0, err
    assert "Allow refund(number=1187" in out and outcome in out


def test_the_support_agent_goes_on_in_another_process(tmp_path):
    for message in "The rear light that I bought from you stopped working after a week.", "A refund, please.":
        code, out, err = run("support_agent", "--chat", "chat.json", message, cwd=tmp_path, input="y\n")
        assert code == 0, err
    assert "on their way back" in out
    assert len(json.loads((tmp_path / "chat.json").read_bytes())["messages"]) == 8


def test_labelling_takes_a_csv_as_spreadsheets_save_it(tmp_path):
    assert run("labelling", cwd=tmp_path).code == 0
    header, *rows = labelled(tmp_path)
    assert header == ["id", "review", "topic", "sentiment", "error"] and len(rows) == 8
    assert rows[3][2:] == ["staff", "positive", ""] and rows[4] == ["5", "", "", "", ""]

    saved = SAMPLE.replace("id,review", "id,Review ").replace("5,\n", "5\n\n") + ",\n"
    (tmp_path / "reviews.csv").write_text(saved, encoding="utf-8-sig", newline="\r\n")
    assert run("labelling", "reviews.csv", cwd=tmp_path).code == 0
    assert labelled(tmp_path)[1:] == rows


@pytest.mark.parametrize(
    ("content", "words"),
    [("review\nZoë\n".encode("cp1252"), "not UTF-8"), (b"id;review\n1;Fine\n", "Commas"), (b'review\n"a\nb\n', "end")],
)
def test_labelling_says_why_it_cannot_read_a_file(tmp_path, content, words):
    (tmp_path / "reviews.csv").write_bytes(content)
    code, _, err = run("labelling", "reviews.csv", cwd=tmp_path)
    assert code == 1 and words in err and "Traceback" not in err


def test_live_labelling_asks_again_only_for_the_row_that_failed(tmp_path):
    def model(request):
        if b"coffee" in request.body and len(server.requests) <= 7:
            return Response({"error": {"message": "not now"}}, 400)
        return said('{"topic": "other", "sentiment": "mixed"}')

    with serve(model) as server:
        root = copy_with_server(tmp_path, server, live=True)
        assert run("labelling", cwd=root, root=root).code == 1
        assert [row[-1] for row in labelled(root)[1:]] == [""] * 7 + ["NOLA3026"]
        assert run("labelling", cwd=root, root=root).code == 0
    assert len(server.requests) == 8 and labelled(root)[-1][2:] == ["other", "mixed", ""]


def test_the_evaluation_passes_offline():
    code, out, _ = evaluate(ROOT)
    assert code == 0 and "scripted: 92% of 12 cases" in out, out


def test_the_evaluation_fails_once_a_worse_model_is_recorded(tmp_path):
    with serve(lambda request: said('{"value": "billing"}')) as server:
        root = copy_with_server(tmp_path, server, live=False)
        recorded = evaluate(root, NOLA_RECORD="1")
    for code, out, _ in recorded, evaluate(root):
        assert code == 1 and "33% of 12 cases" in out, out


def test_the_web_app_answers_offline(tmp_path):
    pytest.importorskip("fastapi")
    code, out, err = run("web_app", cwd=tmp_path)
    assert code == 0, err
    assert "unsafe to ride" in out and "event: done" in out
