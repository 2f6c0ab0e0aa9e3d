"""BAML's generated client. It has no tool loop: its docs return a union of tools and answer, and loop by hand."""

import os

from baml_client import async_client, sync_client
from baml_client.types import Order, Said
from task import MESSAGE, find_part, url


def blocking():
    os.environ["FAKE_URL"] = url("ask")
    return lambda: sync_client.b.Extract(MESSAGE)


def awaited(case):
    os.environ["FAKE_URL"] = url(case)
    return lambda: async_client.b.Extract(MESSAGE)


def streamed():
    os.environ["FAKE_URL"] = url("stream")

    def run():
        stream = sync_client.b.stream.Extract(MESSAGE)
        partials = list(stream)
        return stream.get_final_response() if partials else None

    return run


def tool_loop():
    os.environ["FAKE_URL"] = url("tools")

    def run():
        history = [Said(role="user", content=MESSAGE)]
        while not isinstance(step := sync_client.b.NextStep(history), Order):
            history.append(Said(role="assistant", content=step.model_dump_json()))
            history.append(Said(role="user", content=find_part(step.name)))
        return step

    return run
