import json
import random
import subprocess
import sys
from decimal import Decimal

import pytest

from nola_core import ask, using
from nola_providers import cached, mock_provider, openai, record, replay, tool_calls
from nola_providers.ledger.reading import diagnose
from tests.support.chat import said
from tests.support.ledgers import LOOK, failure, lines, loop, outcome, recorded, replayed
from tests.support.server import Response, serve

A, B, C = (ask("about", {"town": f"Łódź 🙂 {name}"}) for name in "abc")


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data[:-1],
    ],
)
def test_a_ledger_as_people_save_it(path, saved):
    texts = ["Łódź 🙂", "a\u2028b\x85c\r\n"]
    recorded(path, [texts[0], LOOK, texts[1]], A, loop(1))
    path.write_bytes(saved(path.read_bytes()))
    assert replayed(path, A, loop(1)) == texts
    assert (
        recorded(path, ["c"], A, loop(1), C, C, wrap=cached) == replayed(path, A, loop(1), C, C) == [*texts, "c", "c"]
    )


def test_awkward_values_stay_valid_json_and_replay(path):
    value = {"odd": "caf\udce9", "nan": float("nan"), "cost": Decimal("1.50"), "big": 2**70 + 1, 3: 1e-7}
    intents = ask("about", {"value": value}), loop(value)
    live = recorded(path, ["caf\udce9", LOOK, "done"], *intents)
    assert live == replayed(path, *intents) == replayed(path, *intents, volatile=["zzz"])
    assert live[1] == "done"
    for line in path.read_text("utf-8").splitlines():
        json.loads(line, parse_constant=pytest.fail)


def test_a_torn_last_line_costs_only_itself_and_is_cut_off(path):
    recorded(path, ["a", "b"], A, B)
    whole = path.read_bytes()
    first = whole.index(b"\n") + 1
    for size in range(first + 1, len(whole) - 1, 7):
        path.write_bytes(whole[:size])
        assert replayed(path, A) == ["a"]
        recorded(path, ["c"], C)
        assert [line["response"]["text"] for line in lines(path)] == ["a", "c"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"oops", "not JSON"),
        (b"[1]", "not a JSON object"),
        (b'{"v":1,"request":{},"response":{"text":""},"model":"m"}', "lacks `fingerprint`"),
        (b'{"v":1,"fingerprint":"f","request":{},"response":{"text":1},"model":"m"}', "`text` that is not a string"),
        (b'{"v":3}', "format 3"),
        (b'{"v":2,"shared":"a"}', "lacks `data`"),
        (b"<<<<<<< HEAD", "git conflict"),
        (b"\xe9", "not UTF-8"),
    ],
)
def test_a_bad_line_is_named(path, line, cause):
    recorded(path, ["a"], A)
    path.write_bytes(path.read_bytes() + line + b"\n")
    for model in replay(path), cached(mock_provider([]), path):
        error = failure(model, A)
        assert (error.code, error.diagnostic.path, error.diagnostic.line) == ("NOLA3007", str(path), 2)
        assert cause in error.message
    assert diagnose(path) == [error.diagnostic]


def test_any_damage_gives_an_answer_or_a_coded_error(path):
    recorded(path, [LOOK, "found", "a"], loop(1), A)
    whole, dice = lines(path), random.Random(1)

    def damaged(data):
        if isinstance(data, dict | list) and data and dice.random() < 0.8:
            key = dice.choice(list(data) if isinstance(data, dict) else range(len(data)))
            data = data.copy()
            data[key] = damaged(data[key])
            return data
        return dice.choice([None, 1, "x", [], {}, [1], {"name": 1}, True])

    for number in range(200):
        copy = path.with_name(f"{number}.jsonl")
        at = dice.randrange(len(whole))
        copy.write_text("".join(json.dumps(damaged(e) if n == at else e) + "\n" for n, e in enumerate(whole)), "utf-8")
        results = replayed(copy, loop(1), loop(2), B) + replayed(copy, loop(1), B, volatile=["z"])
        assert set(results) <= {"found", "x", "NOLA3007", "NOLA3008"}


def test_a_missing_ledger_says_how_to_go_live(path):
    error = failure(replay(path), A)
    assert error.code == "NOLA3007" and str(path) in error.message and "--model ollama:NAME" in error.hint


def test_nothing_is_paid_for_or_changed_if_the_path_is_no_ledger(path, tmp_path):
    path.write_bytes(b"my notes")
    for wrong in path, tmp_path, path / "below":
        model = mock_provider(["a"])
        assert failure(record(model, wrong), A).code == "NOLA3007"
        assert not model.requests
    assert path.read_bytes() == b"my notes"


def test_a_full_disk_loses_no_finished_line(path):
    resource = pytest.importorskip("resource")
    recorded(path, ["a"], A)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 40, limits[1]))
    try:
        error = failure(record(mock_provider(["b"]), path), B)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.code == "NOLA3007" and "cannot write" in error.message
    assert path.read_bytes() == before


def test_no_key_or_header_is_recorded(path):
    body = said("hi")
    with serve(lambda request: Response(body, headers={"Set-Cookie": "c00kie"})) as server:
        model = openai("m", base_url=server.url, api_key="s3cret", headers={"X-Token": "t0p"})
        with using(model=cached(model, path)):
            assert outcome(A) == "hi"
    assert not any(secret in path.read_text("utf-8") for secret in ("s3cret", "t0p", "c00kie"))


def test_a_long_loop_grows_the_file_in_step(path):
    sizes = []
    for turns in 5, 50:
        path.write_bytes(b"")
        recorded(path, [tool_calls(("look", {"q": "x"}))] * turns + ["done"], loop("r" * 500).with_max_turns(60))
        sizes.append(path.stat().st_size)
    assert sizes[1] < 10 * sizes[0]


def test_a_replayed_run_and_a_check_load_nothing_heavy(path):
    recorded(path, ["a"], ask("hi"))
    program = """if True:
        import sys
        from nola_providers.ledger.reading import diagnose
        assert diagnose(sys.argv[1]) == [] and "pydantic" not in sys.modules
        from nola_core import ask, using
        from nola_providers import replay
        with using(model=replay(sys.argv[1])):
            assert ask("hi").run() == "a"
        assert not {"filelock", "asyncio", "httpx", "difflib"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", program, path], check=True)
