import pickle
import threading

import pytest

from nola_core import ask, call, configure, gather, splice, using
from nola_providers import fallback, tool_calls
from tests.support.asking import raises, scripted
from tests.support.workers import OutOfStock, order


def test_an_error_pickles_whatever_its_receipt_holds(resolve):
    lock = threading.Lock()

    def connect() -> object:
        return lock

    scripted([tool_calls(("connect", {}))])
    with raises("NOLA3009") as caught:
        resolve(ask("x", [connect]))
    loaded = pickle.loads(pickle.dumps(caught.value))
    assert str(loaded) == str(caught.value)
    assert loaded.receipt.error is loaded
    assert loaded.receipt.fingerprint == caught.value.receipt.fingerprint
    assert loaded.receipt.turns[0].calls[0].result == "<lock>"
    assert caught.value.receipt.turns[0].calls[0].result is lock


def test_an_error_pickles_when_its_receipt_leads_back_to_it():
    kept = []
    scripted([tool_calls(("look", {})), tool_calls(("look", {}))])

    def look() -> list:
        return kept

    with raises("NOLA3020") as caught:
        ask("x", [look]).with_max_turns(2).run()
    kept += [caught.value, caught.value]
    loaded = pickle.loads(pickle.dumps(caught.value))
    assert loaded.receipt.turns[0].calls[0].result == [loaded, loaded]


@pytest.mark.parametrize(
    ("code", "mistake"),
    [
        ("NOLA3035", lambda: bool(ask("x"))),
        ("NOLA3035", lambda: ask("x").with_retry(-1)),
        ("NOLA3035", lambda: gather([], limit=0)),
        ("NOLA3035", lambda: [intent.run() for intent in [gather(iter([]))] * 2]),
        ("NOLA3035", lambda: gather([]).stream().result),
        ("NOLA3003", lambda: configure(timeout=0)),
        ("NOLA3003", lambda: using(modle=None).__enter__()),
        ("NOLA3003", lambda: fallback([])),
        ("NOLA3009", lambda: splice(object())),
        ("NOLA3025", lambda: call(5).run()),
    ],
)
def test_an_error_has_the_users_line_and_pickles(code, mistake):
    with raises(code) as caught:
        mistake()
    assert str(pickle.loads(pickle.dumps(caught.value))).startswith(f"{__file__}:{mistake.__code__.co_firstlineno}: ")


def test_a_mistake_in_a_module_that_the_config_imports_is_placed_in_the_config(tmp_path, monkeypatch):
    (tmp_path / "shop_models.py").write_text("from nola_providers import fallback\nfallback([])\n", encoding="utf-8")
    (config := tmp_path / "nola.config.py").write_text("import shop_models\n", encoding="utf-8")
    monkeypatch.setenv("NOLA_CONFIG", str(config))
    with raises("NOLA3003") as caught:
        ask("x").run()
    assert str(caught.value).startswith(f"{config}:1: ")


def test_an_exception_that_is_frozen_stays_itself(resolve):
    scripted([tool_calls(("order", {}))])
    with raises("NOLA3021") as caught:
        resolve(ask("x", [order]))
    assert caught.value.__cause__ == OutOfStock("chain")
    with pytest.raises(OutOfStock):
        resolve(call(order))
    assert resolve(gather([call(order)], return_exceptions=True)) == [OutOfStock("chain")]
