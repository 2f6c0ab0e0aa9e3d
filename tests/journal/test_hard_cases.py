"""Ways in which a call could run twice, a reply be paid for twice, or a sound run get stuck."""

import asyncio
import contextlib
import contextvars
import functools
import os
import warnings

import pytest
from pydantic import SecretStr

from nola_core import (
    Conversation,
    InvalidAnswer,
    JournalError,
    NolaError,
    NotPending,
    Paused,
    ProviderError,
    RunBusy,
    RunChanged,
    ToolFailed,
    ask,
    call,
    gather,
    infer,
)
from nola_providers import journal, raw_text
from tests.support.asking import raises, scripted
from tests.support.bank import Bank, Crash, later, pause, pays

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")


def approving(runs, run):
    """The result of a run in which each call is approved when it asks."""
    for _ in range(20):
        try:
            return run()
        except Paused as paused:
            for each in paused.calls:
                assert each.reason == "approval"
                runs.approve(paused.key, each.id)
    raise AssertionError("the run does not end")


def failing_once(word):
    """A model that fails the first request with this word."""
    failures = [ProviderError("busy")]
    return scripted(lambda request: failures.pop() if word in request.prompt and failures else "fine")


def test_an_approval_that_is_sent_again_after_a_crash_does_not_run_the_call_again(runs):
    bank = Bank()
    bank.failures.append(Crash())
    intent = call(bank.pay, 5).with_approval(later).with_journal(runs, "r")
    (first,) = pause(intent.run)
    runs.approve("r", first.id)
    with pytest.raises(Crash):
        intent.run()
    with pytest.raises(JournalError, match="may have had its effect"):
        runs.approve("r", first.id)
    (second,) = pause(intent.run)
    assert (second.reason, bank.paid) == ("interrupted", [5])


@pytest.mark.parametrize("failure", ["ask", "check"])
def test_retries_that_were_used_up_are_not_made_again(resolve, runs, failure):
    bank, model = Bank(), scripted(lambda request: raw_text("no") if failure == "ask" else 0)

    @infer
    def checked():
        assert ask("how much", returns=int).run()

    @infer
    def body():
        with contextlib.suppress(InvalidAnswer, AssertionError):
            (ask("how much", returns=int) if failure == "ask" else checked()).with_retry(2).run()
        return call(bank.pay, 1).with_approval(later).run()

    intent = body().with_journal(runs, "r")
    runs.approve("r", pause(resolve, intent)[0].id)
    sent = len(model.requests)
    assert [resolve(intent), resolve(intent), len(model.requests)] == ["paid 1", "paid 1", sent]


def test_a_failed_item_stays_failed_once_a_second_gather_has_used_that(resolve, runs):
    bank, model = Bank(), failing_once("second")

    @infer
    def body():
        answers = gather([ask("first"), ask("second")], return_exceptions=True).run()
        return gather([call(bank.pay, answers.count("fine")).with_approval(later)]).run()

    assert approving(runs, lambda: resolve(body().with_journal(runs, "r"))) == ["paid 1"]
    assert len(model.requests) == 2


def test_a_failed_item_is_asked_again_while_its_gather_has_not_ended(runs):
    failing_once("first")
    items = [ask("first"), call(Bank().pay, 1).with_approval(later)]
    intent = gather(items, limit=1, return_exceptions=True).with_journal(runs, "r")
    assert approving(runs, intent.run) == ["fine", "paid 1"]


@pytest.mark.parametrize("handled", [False, True])
def test_a_request_that_failed_in_a_task(runs, handled):
    bank, _ = Bank(), failing_once("slow")

    @infer
    async def body():
        task = asyncio.ensure_future(ask("slow"))
        await asyncio.wait([task])
        if handled:
            return await asyncio.ensure_future(call(bank.pay, 2 if task.exception() else 1).with_approval(later))
        return await ask("other") + await task

    intent = body().with_journal(runs, "r")
    if not handled:
        with pytest.raises(ProviderError):
            intent.run()
    assert approving(runs, intent.run) == ("paid 2" if handled else "finefine")


@pytest.mark.parametrize("kind", ["tool", "call intent"])
def test_denying_a_call_whose_error_was_handled_keeps_the_run_on_its_path(resolve, runs, kind):
    bank, _ = Bank(), scripted(pays(5))
    bank.failures.append(ConnectionError(104, "reset"))

    @infer
    def body():
        try:
            return (ask("help", [bank.pay]) if kind == "tool" else call(bank.pay, 5)).run()
        except (ConnectionError, ToolFailed) as error:
            return call(bank.pay, (error.__cause__ or error).errno).with_approval(later).run()

    intent = body().with_journal(runs, "r")
    runs.approve("r", pause(resolve, intent)[0].id)
    with pytest.raises(Paused, match="deny it to keep to that path") as caught:
        resolve(intent)
    runs.deny("r", caught.value.calls[0].id)
    assert [resolve(intent), resolve(intent), bank.paid] == ["paid 104", "paid 104", [5, 104]]


@pytest.mark.parametrize("swallowed", [False, True])
@pytest.mark.parametrize("within", ["the run", "an item"])
def test_nothing_follows_a_pause_that_came_from_a_task(runs, swallowed, within):
    bank = Bank()

    async def at_once(name, args):
        return later(name, args)

    @infer
    async def payments():
        try:
            calls = [call(bank.pay, amount).with_approval(at_once) for amount in (1, 2)]
            return await asyncio.gather(*calls, return_exceptions=swallowed)
        finally:
            await call(bank.pay, 3)

    @infer
    async def body():
        paid = await payments() if within == "the run" else (await gather([payments()]))[0]
        return await call(str.join, ", ", paid)

    intent = body().with_journal(runs, "r")
    assert len(pause(intent.run)) == 2 and not bank.paid
    assert approving(runs, intent.run) == "paid 1, paid 2" and sorted(bank.paid) == [1, 2, 3]


def test_a_call_that_swallowed_a_pause_has_no_result(runs):
    bank = Bank()

    async def helper():
        return str(await asyncio.gather(call(bank.pay, 1).with_approval(later), return_exceptions=True))

    intent = call(helper).with_journal(runs, "r")
    for _ in ("pay", "helper"):
        runs.approve("r", pause(intent.run)[0].id)
    assert intent.run() == "['paid 1']"


@pytest.mark.parametrize("way", ["method", "closure", "argument", "tool"])
def test_tasks_whose_steps_look_alike_are_refused_before_one_could_run_twice(runs, way):
    ann, bob, _ = Bank(), Bank(), scripted(pays(5))
    payment = {
        "method": lambda bank: call(bank.pay, 5),
        "closure": lambda bank: call(lambda: bank.pay(5)),
        "argument": lambda bank: call(Bank.pay, bank, 5),
        "tool": lambda bank: ask("help", [bank.pay]),
    }[way]

    @infer
    async def body(banks):
        for bank in banks:
            await asyncio.ensure_future(payment(bank))
        raise Crash

    with pytest.raises(Crash):
        body([ann]).with_journal(runs, "r").run()
    with raises("NOLA3035"):
        body([bob, ann]).with_journal(runs, "r").run()
    assert ann.paid == [5]
    with pytest.raises(Crash):  # The very same call twice is no problem.
        body([bob, bob]).with_journal(runs, "same").run()
    assert bob.paid == [5, 5]


class Customer(Bank):
    def __init__(self, email):
        super().__init__()
        self._email = email


@pytest.mark.parametrize("kind", ["tool", "call intent"])
@pytest.mark.parametrize("way", ["partial of an id", "partial of an object", "method", "closure"])
def test_an_approval_is_not_for_another_customer(runs, way, kind):
    customers, _ = {email: Customer(email) for email in ("ann", "bob")}, scripted(pays(5))

    def turn(email):
        customer = customers[email]

        def pay(amount: int):
            return customer.pay(amount)

        def by_id(email, amount: int):
            return customers[email].pay(amount)

        by_id.__name__ = "pay"
        partials = functools.partial(by_id, email), functools.partial(Bank.pay, customer)
        function = {"partial of an id": partials[0], "method": customer.pay, "closure": pay}.get(way, partials[1])
        intent = ask("help", [function]) if kind == "tool" else call(function, 5)
        return intent.with_approval(later).with_tags(customer=email).with_journal(runs, "r")

    runs.approve("r", pause(turn("ann").run)[0].id)
    with pytest.raises(RunChanged, match="bob"):
        turn("bob").run()
    assert [(run.key, run.tags) for run in runs.unfinished()] == [("r", {"customer": "ann"})]
    assert turn("ann").run() == turn("ann").run() == "paid 5" and not runs.unfinished()
    assert [each.paid for each in customers.values()] == [[5], []]


def test_a_calls_id_is_good_for_its_own_run_only(runs):
    for key in "ab":
        pause(call(Bank().pay, 1).with_approval(later).with_tags(who=key).with_journal(runs, key).run)
    first, second = runs.pending()
    assert first.tags == {"who": "a"}
    for key in (second.key, "no such run"):
        with pytest.raises(NotPending):
            runs.approve(key, first.id)


def test_an_argument_inside_a_partial_counts(runs):
    bank = Bank()

    def payment(amount):
        return call(functools.partial(bank.pay, amount)).with_approval(later).with_journal(runs, "r")

    runs.approve("r", pause(payment(5).run)[0].id)
    with pytest.raises(RunChanged, match="500"):
        payment(500).run()
    assert not bank.paid


def test_an_approval_is_not_for_another_secret_unless_that_is_volatile(runs):
    def payment(key, account, **options):
        intent = call(SecretStr.get_secret_value, SecretStr(account)).with_approval(later)
        return intent.with_journal(runs, key, **options)

    runs.approve("r", pause(payment("r", "NO93 8601").run)[0].id)
    with pytest.raises(RunChanged) as caught:
        payment("r", "DE89 3704").run()
    assert not any(text in str([caught.value, runs.store.records("r")]) for text in ("NO93", "DE89"))
    runs.approve("v", pause(payment("v", "old token", volatile=[r"secret:\w+"]).run)[0].id)
    assert payment("v", "new token", volatile=[r"secret:\w+"]).run() == "new token"


def test_a_finished_run_gives_its_result_again_though_an_item_was_cancelled(runs):
    async def fail():
        await started.wait()
        raise LookupError

    async def slow():
        started.set()
        await asyncio.sleep(60)

    @infer
    async def body():
        with contextlib.suppress(LookupError):
            await gather([call(slow), call(fail)])
        return "gave up"

    async def sitting():
        return await body().with_journal(runs, "r")

    started = asyncio.Event()
    assert [asyncio.run(sitting()) for _ in range(2)] == ["gave up"] * 2


def test_a_compaction_inside_a_run(resolve, runs):
    bank, chat, model = Bank(), Conversation(), scripted(lambda request: pays(5)(request) if request.tools else "short")
    for number in range(4):
        chat.add(user=f"question {number}", assistant="answer")

    @infer
    def body():
        chat.compact(keep=1).run()
        return ask("help", [bank.pay]).with_approval(later).with_conversation(chat).run()

    for _ in range(2):
        assert approving(runs, lambda: resolve(body().with_journal(runs, "r"))) == "paid 5"
    assert (len(model.requests), len(chat.messages)) == (3, 8)


def forked(work):
    """Start `work` in a child, whose exit code is what it returns. The result waits for that code."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if not pid:
        code = 99
        try:
            code = work()
        finally:
            os._exit(code)
    return lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@needs_fork
def test_a_forked_child_cannot_take_a_step_of_its_parents_run(store):
    def child():
        try:
            return call(int).run()
        except NolaError:
            return 7

    intent = infer(lambda: [forked(child)(), call(int, "3").run()])().with_journal(journal(store), "r")
    assert intent.run() == intent.run() == [7, 3]


@needs_fork
def test_a_key_is_busy_for_other_processes_until_it_is_released(store):
    def try_key(key):
        try:
            return call(int).with_journal(journal(store), key).run()
        except RunBusy:
            return 7

    @infer
    def body():
        call(int).with_journal(journal(store), "another").run()  # Releasing one key must not free the other.
        return [forked(lambda key=key: contextvars.Context().run(try_key, key))() for key in ("r", "another")]

    assert body().with_journal(journal(store), "r").run() == [7, 0]


@needs_fork
def test_what_a_forked_child_writes_outlives_its_parents_connection(tmp_path):
    runs, (first, second) = journal(tmp_path / "runs.db"), (os.pipe(), os.pipe())
    call(int).with_journal(runs, "parent").run()

    def child():
        call(int).with_journal(runs, "early").run()
        os.write(first[1], b".")
        os.read(second[0], 1)
        return call(int).with_journal(runs, "late").run()

    exit_code = forked(child)
    os.read(first[0], 1)
    runs.pending()
    runs.store._connection.close()  # As when the parent exits.
    os.write(second[1], b".")
    assert exit_code() == 0
    assert [run.key for run in journal(tmp_path / "runs.db").store.runs()] == ["parent", "early", "late"]
    for descriptor in (*first, *second):
        os.close(descriptor)
