"""The examples run offline under the root config, and live once it is edited as its docstring says."""

import csv
import shutil
from pathlib import Path

import pytest

from nola_core import ask
from tests.support.asking import raises
from tests.support.chat import said
from tests.support.cli import nola_process
from tests.support.server import Response, serve

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
SAMPLE = (EXAMPLES / "labelling" / "reviews.csv").read_text("utf-8")


def run(name, *args, cwd, root=ROOT, **options):
    return nola_process("run", root / "examples" / name, *args, cwd=cwd, **options)


def labelled(folder):
    with (folder / "reviews.labelled.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def copy_with_server(folder, server, live):
    shutil.copytree(EXAMPLES, folder / "examples")
    config = (ROOT / "nola.config.py").read_text("utf-8").replace("\nLIVE = False", f"\nLIVE = {live}")
    config = config.replace('openai("gpt-6.2-sol")', f'openai("served", base_url="{server.url}")')
    (folder / "nola.config.py").write_text(config, encoding="utf-8")
    return folder


def test_the_root_config_does_not_reach_other_tests():
    with raises("NOLA3003"):
        ask("anything").run()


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
    [("review\nZoë\n".encode("cp1252"), "not UTF-8"), (b"id;text\n1;Fine\n", "no column"), (b'review\n"a\nb\n', "end")],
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


def test_labelling_again_keeps_good_labels_and_writes_no_formula(tmp_path):
    def model(request):
        if len(server.requests) > 2 and b"Fine" not in request.body:
            return Response({"error": {"message": "not now"}}, 400)
        return said('{"topic": "other", "sentiment": "mixed"}')

    with serve(model) as server:
        root = copy_with_server(tmp_path, server, live=True)
        (root / "reviews.csv").write_text("Reviews of May\n\n@id;review\n-1;=1+1\n2;Fine\n", encoding="utf-8")
        assert run("labelling", "reviews.csv", cwd=root, root=root).code == 0
        good = labelled(root)
        shutil.rmtree(root / ".nola")
        assert run("labelling", "reviews.csv", cwd=root, root=root).code == 1
    assert labelled(root) == good and good[0][0] == "'@id" and good[1] == ["-1", "'=1+1", "other", "mixed", ""]


def test_the_web_app_answers_offline(tmp_path):
    pytest.importorskip("fastapi")
    code, out, err = run("web_app", cwd=tmp_path)
    assert code == 0, err
    assert "unsafe to ride" in out and "event: done" in out
