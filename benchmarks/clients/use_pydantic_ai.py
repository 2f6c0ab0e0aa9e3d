"""A pydantic-ai agent, made once, with the vendor's own structured output."""

from order import Order
from pydantic_ai import Agent, NativeOutput
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from task import KEY, MESSAGE, MODEL, WORDS, find_part, url


def make_agent(case, *tools):
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url(case), api_key=KEY))
    return Agent(model, instructions=WORDS, output_type=NativeOutput(Order), tools=tools)


def blocking():
    agent = make_agent("ask")
    return lambda: agent.run_sync(MESSAGE).output


def awaited(case):
    agent = make_agent(case)

    async def run():
        return (await agent.run(MESSAGE)).output

    return run


def tool_loop():
    agent = make_agent("tools", find_part)
    return lambda: agent.run_sync(MESSAGE).output
