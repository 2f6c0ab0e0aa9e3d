"""Our side of the boundary with `cactus-needle`. The model itself is never run."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from nola_providers import mock_provider, tool_calls
from nola_router import Needle
from tests.support.workshop import needle_reply

CANCEL = ("cancel_repair", {"repair_id": "311"})
QUERY = "cancel repair 311, 290 or 404"
OTHER = ("cancel_repair", {"repair_id": "290"})


class StandIn:
    def __init__(self, folder):
        self.folder, self.started = folder, []

    def script(self, *calls, **script):
        text = json.dumps({"reply": needle_reply(*calls), **script})
        (self.folder / "script.json").write_text(text, encoding="utf-8")

    def needle(self, **options):
        self.started.append(Needle(**options))
        return self.started[-1]

    @property
    def log(self):
        return [json.loads(line) for line in (self.folder / "log.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    monkeypatch.delenv("NOLA_NEEDLE")
    monkeypatch.setenv("STAND_IN_FOLDER", str(tmp_path))
    monkeypatch.syspath_prepend(Path(__file__).with_name("stand_in"))
    yield (stand_in := StandIn(tmp_path))
    for needle in stand_in.started:
        needle.close()


def fallback():
    return mock_provider(lambda request: tool_calls(OTHER))


@pytest.mark.parametrize("offline", ["1", "true"])
def test_needle_fills_the_call_in_a_child_with_telemetry_off(shop, handle, stand_in, monkeypatch, tmp_path, offline):
    monkeypatch.setenv("NEEDLE_TELEMETRY", "1")
    monkeypatch.setenv("NOLA_OFFLINE", offline)
    monkeypatch.setenv("NEEDLE3_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NEEDLE3_CACT", "tuned.cact")
    stand_in.script(CANCEL)
    model = fallback()
    result = handle(shop.router(fallback_model=model, system="user: Åsa"), "cancel repair 311")
    assert (result.filled_by, result.needle_error, result.calls[0].result) == ("needle", None, "cancelled 311")
    assert (shop.ran, model.requests) == ([("cancel_repair", "311")], [])
    (seen,) = stand_in.log
    assert seen["pid"] != os.getpid()
    assert seen["env"] == {"NEEDLE_TELEMETRY": "0", "DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1"}
    assert (seen["system"], seen["stateless"], seen["weights"]) == ("user: Åsa", True, os.path.abspath("tuned.cact"))
    assert seen["home"] == str((tmp_path / "cache").resolve())
    assert [tool["name"] for tool in seen["tools"]] == ["cancel_repair", "move_repair", "order_part"]
    assert set(seen["tools"][0]) == {"name", "description", "parameters"}
    assert os.environ["NEEDLE_TELEMETRY"] == "1"


def test_overlapping_queries_share_one_child_and_get_their_own_replies(shop, stand_in):
    stand_in.script(("order_part", {"part": "$QUERY"}))
    router = shop.router(filler=stand_in.needle())
    queries = [f"order pédale\u2028{n}" for n in range(12)]
    with ThreadPoolExecutor(6) as pool:
        assert [result.calls[0].args["part"] for result in pool.map(router.handle, queries)] == queries
    assert len({seen["pid"] for seen in stand_in.log}) == 1


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"load": "raise"}, "could not load: RuntimeError: the engine said no"),
        ({"load": "crash"}, "status 9"),
        ({"complete": "crash"}, "status 9"),
    ],
)
def test_a_failed_child_is_not_started_for_every_query(shop, stand_in, fault, reason):
    stand_in.script(CANCEL, **fault)
    router = shop.router(filler=stand_in.needle(), fallback_model=fallback())
    for _ in range(3):
        result = router.handle(QUERY)
        assert reason in result.needle_error
        assert result.filled_by == "fallback"
    assert len(stand_in.log) == 1


def test_a_hung_child_is_ended_and_replaced_after_its_rest(shop, stand_in):
    router = shop.router(filler=stand_in.needle(timeout=0.1, rest=0.05), fallback_model=fallback())
    stand_in.script(CANCEL)
    assert router.handle(QUERY).filled_by == "needle"
    stand_in.script(CANCEL, complete="hang")
    assert "within 0.1 s" in router.handle(QUERY).needle_error
    if os.name == "posix":
        with pytest.raises(ProcessLookupError):
            os.kill(stand_in.log[0]["pid"], 0)
    stand_in.script(CANCEL)
    time.sleep(0.06)
    assert router.handle(QUERY).filled_by == "needle"


def test_a_child_that_never_loads_times_out(shop, stand_in):
    stand_in.script(CANCEL, load="hang")
    router = shop.router(filler=stand_in.needle(load_timeout=0.2), fallback_model=fallback())
    first, second = router.handle(QUERY), router.handle(QUERY)
    assert first.needle_error == second.needle_error == "Needle did not answer within 0.2 s"


def test_an_exception_from_a_loaded_needle_costs_one_query(shop, stand_in):
    router = shop.router(filler=stand_in.needle(), fallback_model=fallback())
    stages = []
    for fault in ({"complete": "raise"}, {}, {"load": "raise"}, {}):
        stand_in.script(CANCEL, **fault)
        stages.append(router.handle(QUERY).filled_by)
    assert stages == ["fallback", "needle", "fallback", "needle"]
    assert len({seen["pid"] for seen in stand_in.log}) == 1


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (needle_reply(CANCEL, confidence=0.69), "confidence is 0.69"),
        (needle_reply(CANCEL, confidence=float("nan")), "confidence"),
        (needle_reply(CANCEL, validation={"ungrounded": ["cancel_repair.repair_id"]}), "ungrounded"),
        (needle_reply(CANCEL, validation={"negation": True}), "negated"),
        (needle_reply(suppressed_calls=[{"name": "cancel_repair"}]), "suppressed"),
        (needle_reply(confidence=0.2), "confidence"),
        (needle_reply(type="refuse", success=False, error_code="truncated"), "truncated"),
        (needle_reply(("cancel_repair", {})), "repair_id"),
        (needle_reply(CANCEL, ("cancel_repair", {"repair_id": ""})), "empty"),
        (needle_reply(("list_jobs", {})), "not offered"),
        ({"function_calls": ["junk"]}, "TypeError"),
    ],
)
def test_an_untrusted_reply_runs_nothing_and_falls_back(shop, reply, reason):
    result = shop.router(filler=lambda *_: reply, fallback_model=fallback()).handle(QUERY)
    assert reason in result.needle_error
    assert (result.filled_by, shop.ran) == ("fallback", [("cancel_repair", "290")])


@pytest.mark.parametrize(
    ("reply", "ran"),
    [
        (needle_reply(CANCEL, confidence=0.7, validation={"ungrounded": [], "negation": False}), ["311"]),
        (needle_reply(CANCEL, confidence=None), ["311"]),
        (needle_reply(CANCEL, OTHER, CANCEL), ["311", "290"]),
        (needle_reply(("cancel_repair", {"repair_id": "404"}), CANCEL), ["404"]),
        (needle_reply(), []),
    ],
)
def test_a_trusted_reply_never_falls_back(shop, reply, ran):
    model = fallback()
    shop.router(filler=lambda *_: reply, fallback_model=model).handle(QUERY)
    assert ([call[1] for call in shop.ran], model.requests) == (ran, [])


def test_is_needle_failure_replaces_the_test(shop):
    def filled_by(confidence):
        return (
            shop.router(
                filler=lambda *_: needle_reply(CANCEL, confidence=confidence),
                is_needle_failure=lambda reply: reply["confidence"] > 0.5,
                fallback_model=fallback(),
            )
            .handle(QUERY)
            .filled_by
        )

    assert (filled_by(0.1), filled_by(0.9)) == ("needle", "fallback")


def test_a_look_up_that_is_asked_for_is_no_companion(shop):
    result = shop.router(filler=lambda *_: needle_reply(("list_jobs", {}))).handle("list the open jobs")
    assert (result.filled_by, result.calls[0].result) == ("needle", ["311", "290"])
