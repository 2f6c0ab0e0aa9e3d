"""What one writes with httpx and pydantic alone."""

import httpx
from by_hand import BODY, HEADERS, order_in, with_tools
from task import url


def poster(case):
    client, address = httpx.Client(headers=HEADERS, timeout=300), f"{url(case)}/chat/completions"
    return lambda body: client.post(address, json=body).json()


def blocking():
    post = poster("ask")
    return lambda: order_in(post(BODY))


def awaited(case):
    client, address = httpx.AsyncClient(headers=HEADERS, timeout=300), f"{url(case)}/chat/completions"

    async def run():
        return order_in((await client.post(address, json=BODY)).json())

    return run


def tool_loop():
    post = poster("tools")
    return lambda: with_tools(post)
