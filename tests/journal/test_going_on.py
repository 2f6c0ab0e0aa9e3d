"""A run goes on from its journal: nothing finished runs again, and nothing interrupted runs unasked."""

import asyncio
import contextlib
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from nola_core import (
    BudgetExceeded,
    Conversation,
    InvalidAnswer,
    JournalError,
    NotApproved,
    Paused,
    ProviderError,
    Reply,
    Retry,
    ToolFailed,
    ask,
    call,
    gather,
    idempotent,
    infer,
    slot,
    using,
)
from nola_providers import mock_provider, raw_text, tool_calls
from nola_providers.journals.runs import journal
from tests.support.asking import raises, scripted
from tests.support.bank import Bank, Crash, later, pause, pays


def test_a_call_waits_for_approval_and_then_runs_once(resolve, store):
    bank, model = Bank(), scripted(pays(900))
    turn = ask("help", [bank.pay]).with_approval(later)
    for _ in range(2):
        (waiting,) = pause(resolve, turn.with_journal(journal(store), "r1"))
    assert (waiting.name, waiting.args, waiting.reason) == ("pay", {"amount": 900}, "approval")
    assert journal(store).pending() == [waiting] and not bank.paid
    journal(store).approve("r1", waiting.id)
    with using() as receipts:
        assert [resolve(turn.with_journal(journal(store), "r1")) for _ in range(2)] == ["paid 900"] * 2
    assert (bank.paid, len(model.requests), journal(store).pending()) == ([900], 2, [])
    assert receipts[1].replayed and receipts[1].turns[0].calls[0].result == "paid 900"


@pytest.mark.parametrize("parallel", [False, True])
def test_the_calls_of_one_turn_wait_together_and_each_gets_its_own_decision(resolve, runs, parallel):
    bank, _ = Bank(), scripted(pays(1, 100, 2, 200, 300))
    turn = ask("help", [bank.pay]).with_approval(lambda name, args: args["amount"] < 10 or later(name, args))
    turn = (turn.with_parallel_tools() if parallel else turn).with_journal(runs, "r")
    first, second, third = pause(resolve, turn)
    assert sorted(bank.paid) == ([1, 2] if parallel else [1])
    runs.approve("r", first.id), runs.deny("r", second.id, reason="too much"), runs.finish("r", third.id, "by hand")
    answer = resolve(turn)
    assert answer.startswith("paid 1, paid 100, paid 2, This call was not approved") and "too much, by hand" in answer
    assert sorted(bank.paid) == [1, 2, 100] and len(set(bank.keys)) == 3


def test_a_refusal_beats_later_and_an_approval(runs):
    bank, allowed = Bank(), [True]
    intent = call(bank.pay, 5).with_approval(later).with_approval(lambda *_: allowed[0]).with_journal(runs, "r")
    runs.approve("r", pause(intent.run)[0].id)
    allowed[0] = False
    with pytest.raises(NotApproved):
        intent.run()
    assert not bank.paid


@pytest.mark.parametrize("failure", [Crash(), ConnectionError()])
@pytest.mark.parametrize(("decision", "paid"), [("approve", 2), ("finish", 1), ("deny", 1)])
@pytest.mark.parametrize("kind", ["tool", "call intent"])
def test_an_interrupted_call_waits(resolve, runs, failure, decision, paid, kind):
    bank, _ = Bank(), scripted(pays(5))
    bank.failures.append(failure)
    intent = (ask("help", [bank.pay]) if kind == "tool" else call(bank.pay, 5)).with_journal(runs, "r")
    with pytest.raises((Crash, ConnectionError, ToolFailed)):
        resolve(intent)
    assert [call.reason for call in runs.pending()] == ["interrupted"] and pause(resolve, intent) == runs.pending()
    getattr(runs, decision)("r", runs.pending()[0].id, *["paid 5"] * (decision == "finish"))
    with pytest.raises(NotApproved) if (decision, kind) == ("deny", "call intent") else contextlib.nullcontext():
        assert ("may have had its effect" if decision == "deny" else "paid 5") in resolve(intent)
    assert len(bank.paid) == paid and len(set(bank.keys)) == 1


def test_an_idempotent_call_runs_again_unasked_with_the_same_key(runs):
    bank = Bank()
    bank.failures.append(Crash())
    intent = call(idempotent(lambda: bank.pay(5))).with_journal(runs, "r")
    with pytest.raises(Crash):
        intent.run()
    assert not runs.pending() and intent.run() == "paid 5" and bank.keys[0] == bank.keys[1]
    intent.with_journal(runs, "another").run()
    assert bank.keys[2] != bank.keys[0]


def test_retry_is_a_result(runs):
    bank, _ = Bank(), scripted(pays(5))
    bank.failures += Retry("no funds"), Retry("no funds")
    for _ in range(2):
        assert ask("help", [bank.pay]).with_journal(runs, "tool").run() == "no funds"
        with pytest.raises(Retry, match="no funds"):
            call(bank.pay, 5).with_journal(runs, "call").run()
    assert len(bank.paid) == 2


def test_a_failed_request_is_made_again_and_an_invalid_answer_asked_anew(resolve, runs):
    bank = Bank()
    model = scripted([tool_calls(("pay", {"amount": 5})), ProviderError("busy"), raw_text("no"), raw_text("no"), 7])
    intent = ask("help", [bank.pay], returns=int).with_journal(runs, "r")
    for error in (ProviderError, InvalidAnswer):
        with pytest.raises(error):
            resolve(intent)
    assert [resolve(intent), resolve(intent), bank.paid] == [7, 7, [5]]
    assert model.requests[-1].transcript == model.requests[1].transcript


def test_a_resumed_ask_sends_what_an_unbroken_one_does(runs):
    script = [Reply("no", native={"n": 1}), tool_calls(("pay", {"amount": "x"}), ("pay", {"amount": 5})), 7]
    intent, unbroken = ask("help", [Bank().pay], returns=int), scripted(script)
    intent.run()
    broken = scripted([each for reply in script for each in (ProviderError("busy"), reply)])
    for _ in script:
        with pytest.raises(ProviderError):
            intent.with_journal(runs, "r").run()
    assert intent.with_journal(runs, "r").run() == 7
    assert [each.transcript for each in broken.requests[1::2]] == [each.transcript for each in unbroken.requests]


def test_a_failure_that_the_program_caught_keeps_it_on_its_path(resolve, runs):
    bank, model = Bank(), scripted([ProviderError("busy", status=503), 5])

    @infer
    def body():
        try:
            amount = ask("first choice", returns=int).run()
        except ProviderError as error:
            amount = ask("second choice", {"status": error.status}, returns=int).run()
        return call(bank.pay, amount).run()

    intent = body().with_approval(later).with_journal(runs, "r")
    runs.approve("r", pause(resolve, intent)[0].id)
    assert (resolve(intent), len(model.requests)) == ("paid 5", 2)


def test_a_finished_run_gives_its_result_again_though_a_call_raised(runs):
    bank = Bank()
    bank.failures.append(LookupError("no account"))
    intent = gather([call(bank.pay, 1), call(bank.pay, 2)], limit=1, return_exceptions=True).with_journal(runs, "r")
    assert repr(intent.run()) == repr(intent.run()) == "[LookupError('no account'), 'paid 2']" and bank.paid == [1, 2]


def test_a_pause_unwinds_past_except_retry_finally_and_return_exceptions(resolve, runs):
    bank, caught = Bank(), []

    @infer
    def body():
        try:
            return gather([call(bank.pay, n).with_approval(later) for n in (1, 2)], return_exceptions=True).run()
        except Exception as error:
            caught.append(error)
        finally:
            call(bank.pay, 3).run()

    intent = body().with_retry(2).with_journal(runs, "r")
    calls = pause(resolve, intent)
    assert (len(calls), caught, bank.paid) == (2, [], [])
    for each in calls:
        runs.approve("r", each.id)
    assert resolve(intent) == ["paid 1", "paid 2"] and sorted(bank.paid) == [1, 2, 3]


def test_paused_can_be_pickled_and_is_an_items_result(runs):
    items = [call(Bank().pay, 1).with_approval(later).with_journal(runs, "r"), call(int)]
    paused, other = gather(items, return_exceptions=True).run()
    copy = pickle.loads(pickle.dumps(paused))
    assert isinstance(copy, Paused) and (copy.key, copy.calls, other) == ("r", runs.pending(), 0)


@pytest.mark.parametrize("way", ["gather", "swallowed", "task group"])
def test_tasks_are_known_by_content_and_not_by_the_order_in_which_they_arrive(runs, way):
    bank, delays = Bank(), [0, 0.01, 0.02]

    async def one(amount):
        await asyncio.sleep(delays[amount])
        paid = await call(bank.pay, amount)
        return paid + await call(bank.pay, amount + 10).with_approval(later)

    @infer
    async def body():
        if way != "task group":
            return await asyncio.gather(*map(one, range(3)), return_exceptions=way == "swallowed")
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(one(amount)) for amount in range(3)]
        return [task.result() for task in tasks]

    async def main():
        while True:
            try:
                return await body().with_journal(runs, "r")
            except Paused as paused:
                for each in paused.calls:
                    assert each.reason == "approval"
                    runs.approve("r", each.id)
                delays.reverse()

    assert asyncio.run(main()) == [f"paid {n}paid {n + 10}" for n in range(3)]
    assert sorted(bank.paid) == [0, 1, 2, 10, 11, 12]


def test_intents_run_on_a_thread_pool_are_journalled(runs):
    bank = Bank()

    @infer
    def body():
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda intent: intent.run(), [call(bank.pay, n) for n in range(4)]))

    assert body().with_journal(runs, "r").run() == body().with_journal(runs, "r").run()
    assert sorted(bank.paid) == [0, 1, 2, 3]


def test_a_pause_inside_a_tool_interrupts_that_tool(resolve, runs):
    bank = Bank()
    model = scripted(
        lambda r: (
            {"amount": 5} if r.schema else r.transcript[-1].text if r.transcript[1:] else tool_calls(("helper", {}))
        )
    )

    def helper() -> str:
        return call(bank.pay, slot("how much", int)).with_approval(later).run()

    intent = ask("help", [helper]).with_journal(runs, "r")
    for name, reason in (("pay", "approval"), ("helper", "interrupted")):
        (waiting,) = pause(resolve, intent)
        assert (waiting.name, waiting.reason) == (name, reason)
        runs.approve("r", waiting.id)
    assert (resolve(intent), bank.paid, len(model.requests)) == ("paid 5", [5], 3)


def test_a_retry_under_a_journal_goes_on_from_the_last_call(resolve, runs):
    bank, _ = Bank(), scripted([5, "bad", "good"])
    bank.failures.append(ConnectionError())

    @infer
    def body():
        call(bank.pay, ask("how much", returns=int).run()).with_retry(1).run()
        letter = ask("a letter").run()
        assert letter == "good"
        return letter

    intent = body().with_retry(1).with_journal(runs, "r")
    assert [resolve(intent), resolve(intent), bank.paid] == ["good", "good", [5, 5]] and bank.keys[0] == bank.keys[1]


def test_streams(runs):
    bank, _ = Bank(), scripted(pays(5))
    turn = ask("help", [bank.pay]).with_approval(later)

    async def read(stream):
        return [event async for event in stream]

    for key, intent, consume in (
        ("for", turn, list),
        ("async for", turn, lambda stream: asyncio.run(read(stream))),
        ("function", infer(turn.run)(), list),
    ):
        intent = intent.with_journal(runs, key)
        runs.approve(key, pause(consume, intent.stream())[0].id)
        for _ in range(2):
            assert "".join(event.value for event in consume(intent.stream()) if event.kind == "text") == "paid 5"
    many = gather([turn, call(int)]).with_journal(runs, "many")
    runs.approve("many", pause(list, many.stream())[0].id)
    assert dict(many.stream()) == {0: "paid 5", 1: 0} and bank.paid == [5] * 4


@pytest.mark.parametrize("where", ["outside", "inside"])
def test_a_budget_counts_over_all_sittings(runs, where):
    bank, model = Bank(), scripted(lambda request: tool_calls(("pay", {"amount": 1})))
    turn = ask("help", [bank.pay]).with_approval(later)
    intent = infer(turn.with_budget(requests=3).run)() if where == "inside" else turn.with_budget(requests=3)
    with pytest.raises(BudgetExceeded):
        for _ in range(5):
            runs.approve("r", pause(intent.with_journal(runs, "r").run)[0].id)
    assert len(model.requests) == 3


@pytest.mark.parametrize("where", ["same intent", "inside", "outside"])
def test_a_conversation_goes_on_from_the_first_sitting_and_gets_the_turns_once(resolve, runs, where):
    bank, chat, model = Bank(), Conversation(), mock_provider(lambda r: pays(5)(r) if r.tools else "hello")
    chat.add(user="earlier", assistant="words")

    def intent():
        greet, pay = ask("greet"), ask("help", [bank.pay]).with_approval(later)
        if where == "inside":
            greet, pay = greet.with_conversation(chat), pay.with_conversation(chat)
        body = infer(lambda: [greet.run(), pay.run()])().with_journal(runs, "r").with_model(model)
        return (
            {"same intent": body, "outside": infer(body.run)()}[where].with_conversation(chat)
            if where != "inside"
            else body
        )

    runs.approve("r", pause(resolve, intent())[0].id)
    assert len(chat.messages) == 2
    chat.add(user="meanwhile", assistant="words")
    for _ in range(2):
        assert resolve(intent()) == ["hello", "paid 5"] and len(chat.messages) == 10
        chat = Conversation.model_validate_json(chat.model_dump_json())
    assert model.requests[2].transcript[:5] == model.requests[1].transcript and len(model.requests) == 3


def test_the_asks_of_a_custom_model_and_of_an_observer_are_no_steps(runs):
    inner = ask("inner").with_model(mock_provider(lambda request: "inner"))
    scripted(lambda request: inner.run(), observers=[lambda event: event.kind == "reply" and inner.run()])
    body = infer(lambda: [ask("x").run(), call(Bank().pay, 1).with_approval(later).run()])().with_journal(runs, "r")
    runs.approve("r", pause(body.run)[0].id)
    assert body.run() == ["inner", "paid 1"]


def test_a_step_after_the_run_has_ended_is_refused(runs):
    bank = Bank()
    generator = infer(lambda: (call(bank.pay, 1).run() for _ in range(1)))().with_journal(runs, "r").run()
    with pytest.raises(JournalError, match="already returned"):
        next(generator)
    with raises("NOLA3035"), ThreadPoolExecutor() as pool:
        gather([call(bank.pay, 1)], executor=pool).with_journal(runs, "pool").run()
    assert not bank.paid
