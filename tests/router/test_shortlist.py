import os
import random
import sys
from types import SimpleNamespace

import pytest

from nola_core import NolaError, Tool, ask, using
from nola_providers import mock_provider, tool_calls
from nola_router import Router, with_companion
from nola_router.fixtures.ecommerce import TOOLS
from tests.support.cli import process, write_files


def tool(name, description="", **properties):
    return Tool(name, description, {"type": "object", "properties": properties}, print)


CATALOGUE = [
    tool("getHTTPStatus", "Ping a server."),
    tool("brew", "Make a drink.", kind={"enum": ["espresso", "matcha"]}),
    tool("ship", "Send a parcel.", to={"type": "object", "properties": {"postcode": {"description": "Postal area"}}}),
    tool("stop_subscription", "Cancels it."),
    tool("book", "Réserver un café."),
    tool("tianqi", "查询城市的天气预报"),
    tool("math.factorial"),
]


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("http status please", "getHTTPStatus"),
        ("a MATCHA", "brew"),
        ("postal", "ship"),
        ("postcode", "ship"),
        ("cancelling", "stop_subscription"),
        ("subscribe", "stop_subscription"),
        ("reserver cafe", "book"),
        ("北京明天天气怎么样", "tianqi"),
        ("factorial of 5", "math.factorial"),
    ],
)
def test_words_match_however_they_are_written(query, name):
    ranked = Router(CATALOGUE).rank(query)
    assert (ranked[0].name, ranked[0].score, ranked[0].tool.name) == (name, 1, name)


def test_a_shortlist_is_sorted_and_a_prefix_of_a_longer_one():
    short, long = Router(TOOLS, top_k=3), Router(TOOLS, top_k=100)
    words = " ".join(t.description for t in TOOLS).split()
    rng = random.Random(5)
    for _ in range(100):
        query = " ".join(rng.sample(words, 4)) + " order"
        ranked = long.rank(query)
        assert [r.score for r in ranked] == sorted((r.score for r in ranked), reverse=True)
        assert len(ranked) == len(TOOLS)
        assert short.rank(query) == ranked[:3]


@pytest.mark.parametrize("query", ["", "  \n", "zebra", "the of and", "\ud800\x00"])
def test_nothing_is_shortlisted_without_a_match(query):
    assert Router(CATALOGUE).rank(query) == []


def test_a_catalogue_that_fits_is_offered_whole_even_without_a_match():
    assert [(r.name, r.score) for r in Router(CATALOGUE[:2]).rank("zebra")] == [("getHTTPStatus", 0), ("brew", 0)]
    assert Router([]).rank("zebra") == []


def test_an_ask_offers_only_the_shortlist():
    model = mock_provider(["done", "no tools"])
    router = Router(TOOLS, top_k=2)
    with using(model=model):
        for question in ("cancel my order", "zebra"):
            ask("answer", {"question": question}, [r.tool for r in router.rank(question)]).run()
    assert [len(request.tools) for request in model.requests] == [2, 0]
    assert model.requests[0].tools[0].name == "cancel_order"


def test_a_ranker_of_your_own(shop):
    result = shop.router(ranker=lambda query, tools: {t.name: len(t.name) for t in tools}, top_k=1).handle("x")
    assert (result.ranked_by, [r.name for r in result.ranked]) == ("custom", ["cancel_repair"])
    with pytest.raises(NolaError, match="NOLA3038"):
        shop.router(ranker=lambda query, tools: {"nope": 1}).rank("x")


def test_groups_and_their_companions(shop):
    assert list(Router(SimpleNamespace(jobs=shop.list_jobs)).tools) == ["jobs"]
    assert Router({"shop": shop.tools}).tools["shop.cancel_repair"].companion == "shop.list_jobs"
    assert list(Router(shop.list_jobs).tools) == ["list_jobs"]
    assert list(Router(iter(shop.tools[1:3])).tools) == ["move_repair", "list_jobs"]


def test_a_tool_may_be_a_dict():
    cancel = {"name": "cancel", "parameters": {"properties": {"id": {}}}, "execute": dict, "companion": "orders"}
    orders = {"name": "orders", "description": "List the orders.", "execute": lambda: [77]}
    model = mock_provider([tool_calls(("orders", {})), tool_calls(("cancel", {"id": 77}))])
    assert Router([cancel, orders], top_k=1).handle("cancel it", fallback_model=model).calls[1].result == {"id": 77}
    assert list(Router(orders).tools) == ["orders"]
    assert Router({"shop": [cancel, orders]}).tools["shop.cancel"].companion == "shop.orders"
    assert with_companion(orders, cancel).companion == "cancel"
    assert list(Router({"name": lambda: "Ada", "execute": lambda: None}).tools) == ["name", "execute"]


@pytest.mark.parametrize("companion", ["list_jobs", "cancel_repair"])
def test_a_companion_that_is_not_among_the_other_tools_is_passed_over(shop, companion):
    model = mock_provider([tool_calls(("cancel_repair", {"repair_id": "311"}))])
    result = Router([with_companion(shop.cancel_repair, companion)]).handle("cancel 311", fallback_model=model)
    assert result.calls[0].result == "cancelled 311"
    assert [[tool.name for tool in request.tools] for request in model.requests] == [["cancel_repair"]]


def test_with_companion_leaves_the_plain_function_alone(shop):
    assert with_companion(shop.move_repair, "list_jobs").companion == "list_jobs"
    assert shop.router().tools["move_repair"].companion is None


def test_a_tool_that_is_also_listed_plainly_keeps_its_companion(shop):
    assert Router([shop.cancel_repair, *shop.tools]).tools["cancel_repair"].companion == "list_jobs"


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (lambda shop: Router([{"name": "a", "description": "No function."}]), "NOLA3038"),
        (lambda shop: Router([{"name": "a", "parameters": {"x": "string"}, "execute": dict}]), "NOLA3038"),
        (lambda shop: Router([tool("a"), tool("a", x={})]), "NOLA3022"),
        (lambda shop: shop.router(top_k=0), "NOLA3038"),
        (lambda shop: shop.router(execute="no"), "NOLA3038"),
        (lambda shop: shop.router(approve=False), "NOLA3038"),
        (lambda shop: shop.router().rank("x" * 10_001), "NOLA3032"),
    ],
)
def test_misuse_is_a_coded_error(shop, make, code):
    with pytest.raises(NolaError, match=code):
        make(shop)


def test_a_misspelt_option_is_refused(shop):
    with pytest.raises(TypeError, match="aprove"):
        shop.router().handle("cancel", aprove=lambda name, args: False)


def test_words_still_rank_when_minilm_cannot_load(tmp_path):
    broken = {f"{name}.py": "raise OSError('damaged')" for name in ("onnxruntime", "tokenizers", "huggingface_hub")}
    program = (
        "from nola_router.fixtures.ecommerce import handle_ecommerce_query\n"
        "result = handle_ecommerce_query('cancel my order')\n"
        "print(result.ranked[0].name, result.embed_error)"
    )
    write_files(tmp_path, {**broken, "numpy.py": "", "main.py": program})
    done = process(sys.executable, "main.py", cwd=tmp_path, env={"NOLA_NEEDLE": "0"})
    assert done.out == "cancel_order MiniLM could not load: OSError: damaged\n", done.err


@pytest.mark.skipif(not os.environ.get("NOLA_TEST_EMBED"), reason="set NOLA_TEST_EMBED=1; it downloads MiniLM")
def test_minilm_matches_by_meaning(monkeypatch):
    query = "I'm thirsty, got any tea?"
    assert Router(CATALOGUE).rank(query) == []
    monkeypatch.delenv("NOLA_EMBED")
    assert Router(CATALOGUE).rank(query)[0].name == "brew"
    assert [r.score for r in Router(CATALOGUE[1:2]).rank(query)] == [1]
    assert Router(TOOLS).rank("who won the World Cup in 2018?") == []
