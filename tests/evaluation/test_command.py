import itertools
import shutil
import subprocess
import sys
import threading

import pytest

from tests.support.cli import NOLA, environment, nola, nola_process, write_files
from tests.support.server import Response


def knowing(body):
    return "repair" if "chain" in body else "billing"


def test_a_run_is_scored_and_paid_for_once(project):
    project.edit("triage.pyn", "message = message.strip()", "print('This stays out of the JSON.')")
    [first] = project.data()
    assert (first["model"], first["cases"], first["score"], first["cost"]) == ("small", 8, 0.25, 0.8)
    assert first["failures"][0] == {"line": 4, "expected": "repair", "got": "billing", "score": 0, "error": None}
    project.edit("cases.csv", "message,team\n", "message,team\nbill 9,billing\n")
    [second] = project.data()
    assert (second["cases"], second["fixed"], second["broken"], len(project.requests)) == (9, 0, 0, 9)


def test_a_change_is_compared_with_the_last_run(project):
    project.data()
    project.answer = lambda body: "repair" if "bill 1" in body else knowing(body)
    project.edit("triage.pyn", "the team for", "the very best team for")
    out = project.run("--expect", "team").out
    assert "6 fixed: lines 4, 5, 6, 7, 8, 9" in out and "1 broken: line 3" in out
    assert "That could be chance (p = 0.12)" in out and "billing taken for repair (1)" in out


def test_models_are_compared_and_the_judge_stays(project):
    project.answer = lambda body: True if "whether" in body else knowing(body) if '"large"' in body else "billing"
    out = project.run("--expect", "team", "--model", "default", "--model", "large").out
    assert "6 better and 0 worse than default" in out and "Better, by more than chance (p = 0.031)" in out
    assert max(map(len, out.splitlines())) <= 80
    del project.requests[:]
    assert "and the judge $" in project.run("--score", "triage.pyn:judge", "--model", "large").out
    assert {request.json["model"] for request in project.requests} == {"small"}


def test_a_vendors_model_needs_no_config(project, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", (project.folder / "nola.config.py").read_text().split('"')[1])
    (project.folder / "nola.config.py").unlink()
    assert "NOLA3003" in project.run("--expect", "team").err
    assert [each["model"] for each in project.data("--model", "openai:a", "--model", "openai:b")] == [
        "openai:a",
        "openai:b",
    ]
    assert len(project.requests) == 16


def test_replay_sends_nothing_and_min_is_the_gate(project, monkeypatch):
    missed = project.run("--expect", "team", "--replay")
    assert missed.code == 1 and "NOLA3008" in missed.err and not project.requests
    project.data()
    monkeypatch.delenv("SHOP_KEY")
    assert project.run("--expect", "team", "--replay", "--min", "0.25").code == 0
    under = project.run("--expect", "team", "--replay", "--min", "0.26")
    assert under.code == 1 and "under --min 0.26" in under.err and len(project.requests) == 8


def test_ci_replays_the_live_models_answers_under_a_starters_config(project, monkeypatch):
    choice = 'record(served("small"), LEDGER) if os.environ.get("NOLA_RECORD") == "1" else replay(LEDGER)'
    project.edit("nola.config.py", '"default": served("small")', f'"default": {choice}')
    project.edit("nola.config.py", "Price, openai", 'Price, openai, record, replay\nimport os\nLEDGER = "own.jsonl"')
    with monkeypatch.context() as recording:
        recording.setenv("NOLA_RECORD", "1")
        project.data()
    assert not (project.folder / "own.jsonl").exists()
    monkeypatch.delenv("SHOP_KEY")
    assert project.data("--replay", "--min", "0.25")[0]["model"] == "small"
    project.edit("nola.config.py", '"small"', '"other"')
    changed = project.run("--expect", "team", "--replay")
    assert changed.code == 1 and "no answer of openai:other" in changed.err and len(project.requests) == 8


@pytest.mark.parametrize("retry", ["", ".with_retry(1)"])
@pytest.mark.parametrize("bad", ["sales", {"finish_reason": "length"}, {"finish_reason": "content_filter"}])
def test_a_failed_answer_is_kept_too(project, bad, retry):
    project.edit("triage.pyn", "`the team for` message: Team", f"(..`the team for` message: Team){retry}")
    project.answer = lambda body: bad if "bill 0" in body else knowing(body)
    first = project.data()[0]["failures"]
    ledger = project.folder / "cases.replay.jsonl"
    sent, kept = len(project.requests), ledger.read_bytes()
    assert len(first) == 1 and first == project.data()[0]["failures"] and ledger.read_bytes() == kept
    assert nola("ledger", "prune", ledger).code == 0
    assert first == project.data("--replay")[0]["failures"] and len(project.requests) == sent


def test_a_retry_asks_again_and_replays_as_it_went(project):
    project.edit("triage.pyn", "`the team for` message: Team", "(..`the team for` message: Team).with_retry(1)")
    answers = iter(["sales", "sales", "billing"])
    project.answer = lambda body: next(answers)
    for options in [], [], ["--replay"]:
        [run] = project.data("--limit", "1", *options)
        assert (run["score"], run["cost"]) == (1, 0.3)


def test_a_fault_of_the_vendor_is_asked_again(project):
    project.answer = lambda body: Response({"error": {"message": "not now"}}, 400)
    failed = project.run("--expect", "team")
    assert failed.code == 1 and "Every case raised" in failed.err
    project.answer = knowing
    [again] = project.data()
    assert (again["score"], again["fixed"]) == (1, 0)


def test_samples_and_equal_cases_keep_their_own_answers(project):
    write_files(project.folder, {"cases.csv": "message,team\n" + "same,billing\n" * 3})
    answers = itertools.cycle(["billing", "repair", "repair", "billing", "repair"])
    project.answer = lambda body: next(answers)
    project.data("--repeat", "2")
    live = project.data("--repeat", "3")[0]["failures"]
    assert len(project.requests) == 9 and len(live) == 5
    assert project.data("--repeat", "3", "--replay")[0]["failures"] == live


def test_a_budget_counts_only_what_is_paid_now(project):
    stopped = project.run("--expect", "team", "--budget", "0.5", "--concurrency", "1")
    assert stopped.code == 1 and "NOLA3030" in stopped.err and len(project.requests) == 5
    assert project.data("--budget", "0.5")[0]["cost"] == 0.8 and len(project.requests) == 8


POOLED = """
def pooled(message: str):
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor() as pool:
        try:
            return pool.submit(triage(message).run).result()
        except Exception:
            return "billing"
"""


def test_asks_on_the_functions_own_threads_are_counted_and_capped(project):
    project.edit("triage.pyn", "def judge", f"{POOLED}\ndef judge")
    stopped = project.run("--expect", "team", "--budget", "0.5", "--concurrency", "1", target="triage.pyn:pooled")
    assert stopped.code == 1 and "NOLA3030" in stopped.err and len(project.requests) == 5
    assert "$0.80" in project.run("--expect", "team", target="triage.pyn:pooled").out


LATE = """
def late(message: str):
    import threading

    def after_the_command():
        threading.main_thread().join()
        triage(message).run()

    threading.Thread(target=after_the_command, daemon=False).start()
    return ask triage(message)
"""


def test_a_thread_that_outlives_a_stopped_replay_sends_nothing(project):
    project.edit("triage.pyn", "def judge", f"{LATE}\ndef judge")
    options = "--expect", "team", "--replay", "--limit", "1"
    result = nola_process("eval", "triage.pyn:late", "cases.csv", *options, cwd=project.folder)
    assert result.err.count("NOLA3008") == 2 and not project.requests


def test_a_kill_costs_only_what_was_in_flight(project):
    count, held, released = itertools.count(1), threading.Semaphore(0), threading.Event()

    def answer(body):
        if next(count) > 4:
            held.release()
            released.wait(60)
        return knowing(body)

    project.answer = answer
    command = [*NOLA, "eval", "triage.pyn:triage", "cases.csv", "--expect", "team", "--concurrency", "2"]
    with subprocess.Popen(command, cwd=project.folder, env=environment(), stdout=subprocess.DEVNULL) as child:
        both_in_flight = held.acquire(timeout=60) and held.acquire(timeout=60)
        child.kill()
    released.set()
    assert both_in_flight and project.data()[0]["score"] == 1 and len(project.requests) == 8 + 2


def test_a_key_reaches_no_report_and_no_file(project):
    key = project.key
    project.edit("cases.csv", "chain 0", f"my key is {key}")
    project.edit("triage.pyn", "message = message.strip()", f'assert "chain 1" not in message, "{key}"')
    echo = Response({"error": {"message": f"bad request from {key}"}}, 400)
    project.answer = lambda body: echo if "chain 2" in body else key if "chain 3" in body else "billing"
    results = [project.run("--expect", "team", "--html", "page.html", *more) for more in ([], ["--format", "json"])]
    assert "my key is" in results[0].out and "bad request from" in results[1].out
    written = [project.folder / "page.html", project.folder / "cases.replay.jsonl", *project.folder.glob(".nola/*")]
    for text in [*(result.out + result.err for result in results), *(path.read_text("utf-8") for path in written)]:
        assert key[:12] not in text


def test_a_target_in_a_package_keeps_its_relative_imports(project):
    files = {"shop_app/__init__.py": "", "shop_app/teams.py": "USUAL = 'repair'"}
    files["shop_app/sort.py"] = "from .teams import USUAL\ndef triage(message):\n    return USUAL"
    write_files(project.folder, files)
    assert "75.0%" in project.run("--expect", "team", target="shop_app/sort.py:triage").out
    for name in [name for name in sys.modules if name.startswith("shop_app")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("target", "options", "words"),
    [
        ("triage.pyn:triage", [], "--expect COLUMN"),
        ("triage.pyn:triage", ["--expect", "team", "--min", "80"], "0.8 for 80%"),
        ("triage.pyn", ["--expect", "team"], "FILE:FUNCTION"),
        ("triage.pyn:sort", ["--expect", "team"], "it has judge, triage"),
        ("triage.pyn:triage", ["--expect", "label"], "cases.csv:1: error NOLA3070"),
        ("triage.pyn:triage", ["--expect", "message"], "both the function's input"),
        ("triage.pyn:triage", ["--score", "triage.pyn:triage"], "two parameters"),
        ("triage.pyn:triage", ["--expect", "team", "--html", "cases.csv"], "name a .html file"),
        ("triage.pyn:triage", ["--expect", "team", "--model", "large", "--model", "lrage"], "no known vendor"),
    ],
)
def test_a_mistake_is_named_before_any_request(project, target, options, words):
    result = project.run(*options, target=target)
    assert result.code and words in result.err and not project.requests


def test_text_stays_text_in_the_terminal(project):
    project.edit("cases.csv", "chain 0", "[bold]\x1b[2J :smile:")
    assert r"[bold]\x1b[2J :smile:" in project.run("--expect", "team").out


def test_the_page_filters_and_opens_its_rows(project):
    browsers = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    hostile = "</pre><img src=x onerror=alert(1)>"
    project.edit("cases.csv", "chain 0", hostile + "x" * 200)
    project.answer = lambda body: "sales" if "chain 1" in body else "billing"
    project.run("--expect", "team", "--html", "page.html")
    with browsers.sync_playwright() as playwright:
        arguments = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        page = playwright.chromium.launch(executable_path=chromium, args=arguments).new_page()
        page.set_viewport_size({"width": 360, "height": 700})
        page.goto((project.folder / "page.html").as_uri())
        page.select_option("select", "error")
        assert page.inner_text("output") == "1 of 6"
        page.select_option("select", "")
        page.fill("input", "ONERROR")
        page.click("summary:visible")
        assert f'<input name="message">\n{hostile}' in page.inner_text("details:visible")
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
