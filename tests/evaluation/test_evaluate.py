import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel

from nola_core import (
    BudgetExceeded,
    Examples,
    Intent,
    NolaError,
    ProviderError,
    ReplayMiss,
    ask,
    evaluate,
    infer,
    using,
)
from nola_core.evaluation.statistics import interval, sign_test
from nola_providers import Price, mock_provider
from tests.support.cli import nola_process, write_files

Team = Literal["billing", "repair"]
CASES = [
    {" Message": "my bill", "TEAM": "Billing"},
    {" Message": "my chain", "TEAM": "repair"},
    {" Message": "my refund", "TEAM": "billing"},
]


def sorter(**options):
    return mock_provider(lambda request: "billing" if "my bill" in request.prompt else "repair", **options)


def lazy(message: str) -> Intent[Team]:
    return ask("the team for", {"message": message}, returns=Team)


def plain(message: str, /) -> Team:
    return lazy(message).run()


async def awaited(message: str) -> "Team":
    return await lazy(message)


@pytest.mark.parametrize("function", [lazy, plain, awaited, infer(plain), lambda message: plain(message)])
def test_any_kind_of_function_is_scored(function, resolve):
    with using(model=sorter(price=Price(input=1, output=2))) as receipts:
        report = resolve(evaluate(function, iter(CASES), expect="team"))
    assert [(row.case, row.got, row.score) for row in report.rows] == list(
        zip(CASES, ["billing", "repair", "repair"], [1, 1, 0], strict=True)
    )
    assert report.low < report.score == 2 / 3 < report.high
    assert report.cost == sum(receipt.cost for receipt in receipts) > 0
    assert "my refund" in report.failures[0].asks[0].prompt


def test_an_unknown_price_is_not_zero():
    assert evaluate(lazy, CASES, expect="team").with_model(sorter()).run().cost is None


def test_each_field_is_scored_by_itself_too():
    @dataclass
    class Bill:
        shop: str
        total: Decimal

    def read(text: str, total=None) -> Bill:
        assert total is None  # The answer is not handed in.
        return Bill("Velo  Shop", Decimal(text))

    cases = [{"text": text, "shop": "velo shop", "Total": "12,50"} for text in ("12.5", "13")]
    report = evaluate(read, cases, expect=["shop", "total"]).run()
    assert (report.score, report.fields) == (0.5, {"shop": 1, "total": 0.5})
    assert evaluate(read, cases, expect="total").run().score == 0.5
    with pytest.raises(NolaError, match="has no field `size`"):
        evaluate(read, cases, expect=["shop", "size"])
    with pytest.raises(NolaError, match="its fields are shop, total"):
        evaluate(read, [{"text": "1", "sum": "1"}], expect="sum")
    assert evaluate(read, [{"text": "1", "bill": '{"shop": "velo shop", "total": 1}'}], expect="bill").run().score == 1


def test_with_no_annotation_the_result_says_how_to_read_the_cell():
    cases = [{"text": "ab", "size": "2", "long": "no"}, {"text": "abc", "size": "2", "long": "no"}]
    report = evaluate(lambda text: {"size": len(text), "long": False}, cases, expect=["size", "long"]).run()
    assert report.fields == {"size": 0.5, "long": 1}


@pytest.mark.parametrize(
    ("last", "words"),
    [({"message": "x", "team": "sales"}, "none of"), ({"team": "repair"}, "no column `message`")],
)
def test_a_bad_case_is_named_before_any_request(last, words):
    with using(model=(model := sorter())), pytest.raises(NolaError, match=f"cases:4: .*{words}"):
        evaluate(lazy, [*CASES, last], expect="team").run()
    assert not model.requests


def test_a_case_that_raises_scores_0_and_the_rest_go_on():
    cases = [{"n": "0", "is": "1"}, {"n": "1", "is": "1"}]

    def invert(n: int) -> float:
        return 1 / n

    report = evaluate(invert, cases, expect="is").run()
    assert (report.score, report.errors, type(report.rows[0].error)) == (0.5, 1, ZeroDivisionError)


@pytest.mark.parametrize("error", [ProviderError("no", status=401), ReplayMiss("no"), BudgetExceeded("no")])
def test_what_says_nothing_of_the_answers_stops_all_even_if_it_is_caught(error):
    def careless(message: str) -> Team:
        try:
            return plain(message)
        except Exception:
            return "billing"

    with using(model=(model := mock_provider(lambda request: error))), pytest.raises(type(error)):
        evaluate(careless, CASES, expect="team", concurrency=1).with_budget(requests=9).run()
    assert len(model.requests) == 1


def test_a_functions_own_budget_and_cancellations_are_its_own_business():
    async def racing(message: str) -> Team:
        slow = asyncio.ensure_future(lazy(message).with_model(mock_provider(lambda request: asyncio.sleep(60))))
        await asyncio.sleep(0.01)
        slow.cancel()
        await asyncio.wait([slow])
        try:
            return await lazy(message).with_budget(requests=0)
        except BudgetExceeded:
            return "billing"

    with using(model=sorter()):
        assert evaluate(racing, CASES, expect="team").run().score == 2 / 3


def test_a_sample_does_not_see_what_another_did_to_its_input():
    def grow(turns: list[str]) -> int:
        turns.append("more")
        return len(turns)

    assert evaluate(grow, [{"turns": ["hi"], "size": 2}], expect="size", repeat=3).run().score == 1


def test_a_judge_is_counted_apart():
    judge = mock_provider(lambda request: 0.5, price=Price(input=1, output=1))

    def grade(case, result):
        return ask("a grade for", {"result": result}, returns=float).with_model(judge)

    with using(model=sorter(price=Price(input=0, output=0))):
        report = evaluate(lazy, CASES, score=grade, repeat=2).run()
        assert (report.score, report.cases, len(report.rows), report.cost) == (0.5, 3, 6, 0)
        assert report.judge_cost > 0 and (report.low, report.high) == interval(0.5, 3)
        for bad in (7, None, "yes", float("nan")):
            with pytest.raises(NolaError, match="NOLA3071"):
                evaluate(lazy, CASES, score=lambda case, result, bad=bad: bad).run()


def test_a_case_is_never_its_own_example():
    examples = Examples([("my bill", "billing"), ("my old bill", "billing"), ("my chain", "repair")], nearest=1)
    with using(model=(model := sorter())):
        evaluate(lambda message: lazy(message).with_examples(examples), CASES[:1], expect="team").run()
    assert "my old bill" in model.requests[0].transcript[0].text


def test_nor_is_it_on_a_thread_pool_of_the_functions_own():
    examples, model = Examples([("my bill", "billing"), ("my old bill", "billing")], nearest=1), sorter()

    def target(message):
        with ThreadPoolExecutor() as pool:
            return pool.submit(lambda: lazy(message).with_examples(examples).run()).result()

    evaluate(target, CASES[:1], expect="team").with_model(model).run()
    assert "my old bill" in model.requests[0].transcript[0].text


def test_an_example_that_others_back_up_comes_nearest():
    pairs = [("card fee", "repair"), ("card fee due", "billing"), ("card fee high", "billing")]
    with using(model=(model := sorter())):
        lazy("card fee").with_examples(Examples(pairs, nearest=2)).run()
    assert [message.text for message in model.requests[0].transcript[1::2]] == ['"repair"', '"billing"']


def test_examples_are_checked_once_for_each_kind_of_ask():
    checked = []

    class Quote(BaseModel):
        text: Annotated[str, AfterValidator(lambda text: checked.append(text) or text)]

    examples = Examples([("a", {"text": "example"})], nearest=1)
    with using(model=mock_provider(lambda request: {"text": "answer"})):
        counts = []
        for name in ["note", "mail"] * 2:
            ask("a quote from", {name: "b"}, returns=Quote).with_examples(examples).run()
            counts.append(checked.count("example"))
    assert 0 < counts[0] < counts[1] == counts[3]


def test_an_example_that_lacks_what_a_validator_reads_is_named():
    class Quote(BaseModel):
        text: Annotated[str, AfterValidator(lambda text, info: info.context["lang"] and text)]

    quote = ask("a quote from", {"note": "a", "lang": "en"}, returns=Quote).with_model(sorter())
    with pytest.raises(NolaError, match=r"NOLA3035: .*'lang', which example 1 leaves out"):
        quote.with_examples([({"note": "b"}, {"text": "b"})]).run()


def test_a_key_in_an_examples_answer_is_not_sent():
    key = "sk-" + "aB3dE9" * 8
    ask("a tip for", {"note": "a"}).with_examples([("b", f"use {key}")]).with_model(model := sorter()).run()
    assert model.requests[0].transcript[1].text == "use **********"


PROGRAM = """
from concurrent.futures import ProcessPoolExecutor
from nola_core import evaluate

class Odd(Exception):
    def __init__(self, one, two):
        super().__init__(one)

def double(n: int) -> int:
    if n == 3:
        raise Odd(1, 2)
    return 2 * n

if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        report = evaluate(double, [{"n": n, "is": 2 * n} for n in range(4)], expect="is", executor=pool).run()
    print(report.score, report.errors)
"""


def test_it_runs_on_an_executor(tmp_path):
    with using(model=sorter()), ThreadPoolExecutor(2) as pool:
        report = evaluate(lazy, CASES, expect="team", executor=pool).run()
    assert report.score == 2 / 3 and report.usage.input_tokens
    result = nola_process("run", "main.py", cwd=write_files(tmp_path, {"main.py": PROGRAM}))
    assert result.out == "0.75 1\n", result.err


def test_the_statistics_agree_with_scipy():
    stats = pytest.importorskip("scipy.stats")
    chance = random.Random(3)
    sizes = [chance.randint(1, 300) for _ in range(60)]
    for right, cases in [(0, 1), (9, 9), (50_200, 100_000), *((chance.randint(0, n), n) for n in sizes)]:
        theirs = stats.binomtest(right, cases)
        assert interval(right / cases, cases) == pytest.approx(tuple(theirs.proportion_ci(method="wilson")), abs=1e-12)
        assert sign_test(right, cases - right) == pytest.approx(theirs.pvalue, rel=1e-8)
    assert sign_test(0, 0) == 1
