"""Many tenants at once, through threads, tasks, streams, cancellations and faults. None sees another's data or model,
no guarded call runs unapproved, and no call runs twice."""

import asyncio
import collections
import contextlib
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor

from nola_core import Context, Conversation, NolaError, ProviderError, ask, context, gather, infer, using
from nola_providers import mock_provider, raw_text, tool_calls
from tests.chaos.size import FULL, SEED

JOBS = 8


class Tenant:
    def __init__(self, number):
        self.name, self.random = f"tenant<{number}>", random.Random(f"{SEED} {number}")
        self.model, self.chat = mock_provider(self.answer), Conversation()
        self.approved, self.ran, self.receipts, self.strays = set(), collections.Counter(), [], []

    def answer(self, request):
        time.sleep(self.random.random() / 500)
        if (luck := self.random.random()) < 0.25:
            return ProviderError("busy", retryable=True) if luck < 0.15 else raw_text("")
        job = re.search(r"job<\d+>", request.prompt)
        if not job or any(job[0] in message.text for message in request.transcript if message.role == "tool"):
            return f"done for {self.name}"
        return tool_calls(("refund", {"job": job[0]}))

    def approve(self, name, args):
        if verdict := int(args["job"][4:-1]) % 3 != 0:
            self.approved.add(args["job"])
        return verdict

    def refund(self, job: str) -> str:
        time.sleep(self.random.random() / 200)
        self.ran[job] += 1
        return f"{job} refunded for {self.name}"

    def task(self, job):
        return ask("handle", {"job": f"job<{job}>"}, [self.refund]).with_max_turns(3).with_retry(3)

    def guarded(self, intent):
        return intent.with_approval(self.approve, only=["refund"]).with_conversation(self.chat)

    def intent(self, job, pool):
        task = self.task(job)

        @infer
        def sync(account: Context[str]):
            context(f"The policy of {self.name}.")
            return task.run()

        @infer
        def on_a_pool(account: Context[str]):
            return pool.submit(self.task(job).with_model(self.model).run).result()

        @infer
        async def leaving_a_task(account: Context[str]):
            self.strays.append(asyncio.ensure_future(ask("a title")))
            return await task

        shapes = [
            task,
            sync(self.name),
            on_a_pool(self.name),
            gather([task, ask("a title")]),
            leaving_a_task(self.name),
        ]
        return self.guarded(self.random.choice(shapes))

    def blocking(self, pool):
        with using(model=self.model) as self.receipts:
            for job in range(JOBS):
                intent = self.intent(job, pool)
                with contextlib.suppress(NolaError):
                    if self.random.random() < 0.5:
                        intent.run()
                    else:
                        with intent.stream() as stream:
                            any(self.random.random() < 0.3 for _ in stream)

    async def awaited(self, pool):
        async def one(job):
            intent = self.intent(job, pool)
            with contextlib.suppress(NolaError, TimeoutError):
                async with asyncio.timeout(self.random.choice([None, self.random.random() / 20])):
                    if self.random.random() < 0.5:
                        await intent
                    else:
                        async with intent.stream() as stream:
                            async for _ in stream:
                                if self.random.random() < 0.3:
                                    break

        with using(model=self.model) as self.receipts:
            await asyncio.gather(*map(one, range(JOBS)))
        await asyncio.gather(*self.strays, return_exceptions=True)


def test_tenants_stay_apart_and_calls_run_once_and_only_if_approved():
    tenants, house = [Tenant(number) for number in range(400 if FULL else 24)], mock_provider([])

    async def awaited(pool):
        await asyncio.gather(*(tenant.awaited(pool) for tenant in tenants[1::2]))

    with using(model=house, all_threads=True), ThreadPoolExecutor(8) as pool, ThreadPoolExecutor(16) as server:
        served = [server.submit(tenant.blocking, pool) for tenant in tenants[::2]]
        asyncio.run(awaited(pool))
        for future in served:
            future.result()
    assert not house.requests and sum(len(tenant.ran) for tenant in tenants) > len(tenants)
    for tenant in tenants:
        seen = repr([[request.transcript for request in tenant.model.requests], tenant.chat, tenant.receipts])
        assert set(re.findall(r"tenant<\d+>", seen)) == {tenant.name}
        assert set(tenant.ran) <= tenant.approved and set(tenant.ran.values()) <= {1}
