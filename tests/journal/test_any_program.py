"""Random programs, whose sittings die or are cancelled at random writes, end as they would with no journal."""

import asyncio
import collections
import itertools
import json
import random

import pytest

from nola_core import (
    Conversation,
    InvalidAnswer,
    JournalError,
    Paused,
    Retry,
    ask,
    call,
    gather,
    idempotent,
    infer,
    using,
)
from nola_providers import mock_provider, raw_text, tool_calls
from nola_providers.journals.store import Hold
from tests.chaos.size import FULL, SEED
from tests.support.bank import later

LEAVES = ("ask", "call", "tools", "parallel tools", "invalid", "retry")
BRANCHES = ("sequence", "gather", "tasks", "inside a call", "retried", "chat", "streamed", "finally")


def program(chance, numbers, branches, depth=3):
    if not depth or chance.random() < 0.2:
        return chance.choice(LEAVES), next(numbers), []
    return chance.choice(branches), next(numbers), [program(chance, numbers, branches, depth - 1) for _ in range(2)]


class World:
    def __init__(self):
        self.paid, self.asked = collections.Counter(), collections.Counter()
        self.model = mock_provider(self.answer)

    def pay(self, id: int) -> str:
        self.paid[id] += 1
        return f"paid {id}"

    def refuse(self, id: int) -> str:
        self.pay(id)
        raise Retry(f"refused {id}")

    def answer(self, request):
        at, prompt = [each for each in enumerate(request.transcript) if each[1].role == "user" and each[1].data][-1]
        id, turns = prompt.data["task"][1]["value"], request.transcript[at + 1 :]
        if request.schema:
            return raw_text("no")
        self.asked[id, len(turns)] += 1
        if request.tools and not turns:
            return tool_calls(("pay", {"id": id}), ("pay", {"id": -id}))
        return f"said {id} {[turn.text for turn in turns[1:]]}"

    def intent(self, node, given=""):
        """`given` is an earlier result, so a step that got a wrong one shows as a change."""
        return infer(self.run)(node, given)

    async def run(self, node, given):
        kind, id, children = node
        question = "about", {"id": id, "given": given}
        items = [self.intent(child, given) for child in children]
        match kind:
            case "ask":
                return await ask(*question)
            case "call":
                return await call(self.pay, id)
            case "tools":
                return await ask(*question, [self.pay])
            case "parallel tools":
                return await ask(*question, [self.pay]).with_parallel_tools()
            case "invalid" | "retry":
                try:
                    await (ask(*question, returns=int).with_retry(1) if kind == "invalid" else call(self.refuse, id))
                except (InvalidAnswer, Retry) as error:
                    return type(error).__name__
            case "sequence":
                return await self.intent(children[1], await items[0])
            case "gather":
                return str(await gather(items))
            case "streamed":
                return str(sorted([pair async for pair in gather(items).stream()]))
            case "tasks":
                return str(await asyncio.gather(*items))
            case "inside a call":
                return await call(idempotent(lambda id: gather(items).run()), id) and "done"
            case "retried":
                return await self.intent(("sequence", id, children), given).with_retry(1)
            case "chat":
                return await self.intent(("sequence", id, children), given).with_conversation(Conversation())
            case "finally":
                try:
                    return await items[0]
                finally:
                    await items[1]


@pytest.mark.parametrize("seed", range(SEED, SEED + (300 if FULL else 10)))
@pytest.mark.parametrize("way", ["blocking", "awaited", "cancelled"])
def test_a_broken_run_ends_as_an_unbroken_one(runs, monkeypatch, seed, way):
    chance, append, writes_left, unbroken, world = random.Random(seed), Hold.append, [0], World(), World()
    # After a cancellation, the steps in a `finally` block run out of turn, and the next sitting is refused.
    node = program(chance, itertools.count(1), BRANCHES[: -1 if way == "cancelled" else None])
    tasks = []

    async def awaited(intent):
        tasks.append(asyncio.current_task())
        return await intent

    def resolve(intent):
        return intent.run() if way == "blocking" else asyncio.run(awaited(intent))

    with using(model=unbroken.model):
        expected = resolve(unbroken.intent(node))

    def append_until_dead(*arguments, **keywords):
        writes_left[0] -= 1
        if writes_left[0] == 0 and way == "cancelled":
            tasks[-1].get_loop().call_soon_threadsafe(tasks[-1].cancel)
        if writes_left[0] < 0 and way != "cancelled":
            raise JournalError("dead")
        append(*arguments, **keywords)

    def journalled_replies():
        steps = runs.log("r").root.tree()
        replies = [(step.opening["content"], reply) for step in steps if step.id for reply in step.replies]
        return {(content["task"][1]["value"], reply["position"]) for content, reply in replies if "type" not in content}

    monkeypatch.setattr(Hold, "append", append_until_dead)
    intent = world.intent(node).with_model(world.model).with_journal(runs, "r")
    intent = intent.with_approval(lambda name, args: args["id"] % 3 > 0 or later(name, args))
    results, journalled = [], set()
    for _ in range(300):
        writes_left[0] = chance.randint(1, 12)
        world.asked.clear()
        try:
            results.append(resolve(intent))
        except (Paused, asyncio.CancelledError):
            pass
        except JournalError as error:
            assert error.message == "dead"
        assert journalled.isdisjoint(world.asked), json.dumps(node)
        journalled, writes_left[0] = journalled_replies(), 1000
        for each in runs.pending():
            if each.reason == "approval" or not world.paid[each.args["id"]]:
                runs.approve("r", each.id)
            elif each.name == "pay":
                runs.finish("r", each.id, f"paid {each.args['id']}")
            else:  # A Retry cannot be given by hand, so this one runs again.
                world.paid[each.args["id"]] -= 1
                runs.approve("r", each.id)
        if len(results) == 2:
            break
    assert results == [expected] * 2 and world.paid == unbroken.paid, json.dumps(node)
