"""Nola. "native" sends the type once, as to OpenAI itself. A host that it does not know also gets it in words."""

from order import Order
from task import KEY, MESSAGE, MODEL, VARIANT, WORDS, find_part, url

from nola_core import ask, configure
from nola_providers import openai


def connect(case):
    configure(model=openai(MODEL, base_url=url(case), api_key=KEY, structured_outputs=VARIANT or True))


def blocking():
    connect("ask")
    return lambda: ask(WORDS, {"message": MESSAGE}, returns=Order).run()


def awaited(case):
    connect(case)
    return lambda: ask(WORDS, {"message": MESSAGE}, returns=Order)


def streamed():
    connect("stream")

    def run():
        stream = ask(WORDS, {"message": MESSAGE}, returns=Order).stream()
        partials = [event.value for event in stream if event.kind == "partial"]
        return stream.result if partials else None

    return run


def tool_loop():
    connect("tools")
    return lambda: ask(WORDS, {"message": MESSAGE}, [find_part], returns=Order).run()
