"""The openai SDK's `parse`. Its docs advise aiohttp for many requests at once, so that is a variant."""

import openai
from order import Order
from pydantic import BaseModel
from task import KEY, MESSAGE, MODEL, VARIANT, WORDS, find_part, url

MESSAGES = [{"role": "system", "content": WORDS}, {"role": "user", "content": MESSAGE}]


def blocking():
    chat = openai.OpenAI(base_url=url("ask"), api_key=KEY).chat.completions
    return lambda: chat.parse(model=MODEL, messages=MESSAGES, response_format=Order).choices[0].message.parsed


def awaited(case):
    sender = openai.DefaultAioHttpClient() if VARIANT == "aiohttp" else None
    chat = openai.AsyncOpenAI(base_url=url(case), api_key=KEY, http_client=sender).chat.completions

    async def run():
        return (await chat.parse(model=MODEL, messages=MESSAGES, response_format=Order)).choices[0].message.parsed

    return run


def tool_loop():
    class FindPart(BaseModel):
        name: str

    chat = openai.OpenAI(base_url=url("tools"), api_key=KEY).chat.completions
    tools = [openai.pydantic_function_tool(FindPart, name="find_part", description=find_part.__doc__)]

    def run():
        messages = list(MESSAGES)
        while True:
            said = chat.parse(model=MODEL, messages=messages, tools=tools, response_format=Order).choices[0].message
            if not said.tool_calls:
                return said.parsed
            messages.append(said)
            for call in said.tool_calls:
                found = find_part(call.function.parsed_arguments.name)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": found})

    return run
