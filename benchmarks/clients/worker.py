"""Runs one client, in its own venv, for peers.py. Each order is a line of JSON, and gets back [asks made, figure]."""

import asyncio
import json
import os
import sys
import time
from importlib import import_module, metadata

from order import Address, Line, Order
from task import MESSAGE, WORDS, check

IN_FLIGHT = 1000
client = import_module(sys.argv[1])


def blocking(ask, seconds):
    """CPU for one ask, over all of the process's threads. Answers are checked after the clock stops."""
    answers, start, end = [], time.process_time(), time.perf_counter() + seconds
    while not answers or time.perf_counter() < end:
        answers.append(ask())
    return answers, (time.process_time() - start) / len(answers) * 1e6


async def awaited(ask, seconds):
    answers, start, end = [], time.process_time(), time.perf_counter() + seconds
    while not answers or time.perf_counter() < end:
        answers.append(await ask())
    return answers, (time.process_time() - start) / len(answers) * 1e6


async def crowd(ask, seconds):
    """Asks a second. Each task asks until the time is up, and the clock runs until the last answer is in."""
    answers, start = [], time.perf_counter()

    async def keep_asking():
        while time.perf_counter() < start + seconds:
            check(await ask())
            answers.append(None)

    await asyncio.gather(*(keep_asking() for _ in range(IN_FLIGHT)))
    return len(answers), len(answers) / (time.perf_counter() - start)


async def set_up(case):
    return client.awaited(case)


def main():
    loop, asks = asyncio.new_event_loop(), {}
    for line in sys.stdin:
        measure, argument = json.loads(line)
        if measure == "version":
            print(json.dumps(metadata.version(argument)), flush=True)
            continue
        if measure not in asks:
            case = {"awaited": "ask", "crowd": "slow"}.get(measure)
            make = getattr(client, measure if measure in ("tool_loop", "streamed") else "blocking")
            asks[measure] = loop.run_until_complete(set_up(case)) if case else make()
        ask = asks[measure]
        if measure == "crowd":
            print(json.dumps(loop.run_until_complete(crowd(ask, argument))), flush=True)
            continue
        is_awaited = measure == "awaited"
        answers, figure = loop.run_until_complete(awaited(ask, argument)) if is_awaited else blocking(ask, argument)
        for answer in answers:
            check(answer)
        if measure == "bytes":  # The server has the body. These are the words that must be in it.
            fields = [field for kind in (Address, Line, Order) for field in kind.model_fields.values()]
            figure = [WORDS, MESSAGE, *(field.description for field in fields if field.description)]
        print(json.dumps([len(answers), figure]), flush=True)
    os._exit(0)  # The clients are never closed, and some would complain of that.


main()
