"""The floor, which shows what the server can take. It is no real client: it knows how this server frames a reply."""

import json
import socket

from by_hand import BODY, order_in, with_tools
from task import url

HOST, PORT = url("").split("/")[2].split(":")


def request(case, body):
    content = json.dumps(body, separators=(",", ":")).encode()
    return f"POST /{case}/v1/chat/completions HTTP/1.1\r\ncontent-length: {len(content)}\r\n\r\n".encode() + content


def poster(case):
    connection = socket.create_connection((HOST, PORT))

    def post(body):
        connection.sendall(request(case, body))
        return json.loads(connection.recv(65536).partition(b"\r\n\r\n")[2])

    return post


def blocking():
    post = poster("ask")
    return lambda: order_in(post(BODY))


def awaited(case):
    import asyncio

    idle = []

    async def run():
        reader, writer = idle.pop() if idle else await asyncio.open_connection(HOST, PORT)
        writer.write(request(case, BODY))
        reply = await reader.read(65536)
        idle.append((reader, writer))
        return order_in(json.loads(reply.partition(b"\r\n\r\n")[2]))

    return run


def tool_loop():
    post = poster("tools")
    return lambda: with_tools(post)
