"""instructor in its default mode. It has no tool loop, so each step is a union of the tool and the answer."""

from typing import Literal

import instructor
from order import Order
from pydantic import BaseModel
from task import KEY, MESSAGE, MODEL, WORDS, find_part, url


def messages():
    return [{"role": "system", "content": WORDS}, {"role": "user", "content": MESSAGE}]


def blocking():
    client = instructor.from_provider(f"openai/{MODEL}", base_url=url("ask"), api_key=KEY)
    return lambda: client.create(messages=messages(), response_model=Order)


def awaited(case):
    client = instructor.from_provider(f"openai/{MODEL}", base_url=url(case), api_key=KEY, async_client=True)
    return lambda: client.create(messages=messages(), response_model=Order)


def tool_loop():
    class FindPart(BaseModel):
        """Look a part up in the stock."""

        tool: Literal["find_part"]
        name: str

    class Step(BaseModel):  # Given a bare union, instructor would build such a class for every request.
        action: FindPart | Order

    client = instructor.from_provider(f"openai/{MODEL}", base_url=url("tools"), api_key=KEY)

    def run():
        history = messages()
        while not isinstance(step := client.create(messages=history, response_model=Step).action, Order):
            history.append({"role": "assistant", "content": step.model_dump_json()})
            history.append({"role": "user", "content": find_part(step.name)})
        return step

    return run
