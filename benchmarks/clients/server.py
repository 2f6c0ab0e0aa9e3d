"""A fake Chat Completions server that does as little as it can. Each line on its input gets a line of its counts.

/ask/ answers at once and /slow/ after 50 ms. /tools/ calls `find_part` until two of its results have come back.
/stream/ sends the answer as some sixty events.
"""

import asyncio
import json
import sys

from task import ANSWER, IN_STOCK, MODEL

LATENCY = 0.05
USAGE = {"prompt_tokens": 200, "completion_tokens": 60, "total_tokens": 260}
seen = {"requests": 0, "body": b""}


def reply(data, tool=None):
    message = {"role": "assistant", "content": json.dumps(data)}
    if tool:
        call = {"id": "call_1", "type": "function", "function": {"name": tool, "arguments": message["content"]}}
        message |= {"content": None, "tool_calls": [call]}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if tool else "stop"}
    whole = {"id": "c", "object": "chat.completion", "created": 1, "model": MODEL, "choices": [choice], "usage": USAGE}
    body = json.dumps(whole).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)


def stream(data):
    """The answer in pieces of about a token, each an event in a chunk of its own, as a vendor sends them."""
    text = json.dumps(data)
    deltas = [{"role": "assistant", "content": ""}, *({"content": text[at : at + 4]} for at in range(0, len(text), 4))]
    choices = [{"index": 0, "delta": delta, "finish_reason": None if delta else "stop"} for delta in (*deltas, {})]
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
    events = [*({**head, "choices": [choice]} for choice in choices), {**head, "choices": [], "usage": USAGE}]
    chunks = [f"data: {event}\n\n".encode() for event in (*map(json.dumps, events), "[DONE]")]
    body = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in (*chunks, b""))
    return b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n" + body


STREAM = stream(ANSWER)
STEP = {"tool": "find_part", "name": "chain"}
# By the first mark that a request holds: the two steps before the answer, and the answer.
REPLIES = {
    b'"name":"Step"': (reply({"action": STEP}, "Step"), reply({"action": ANSWER}, "Step")),  # instructor
    b'"function":{"name":"Order"': (b"", reply(ANSWER, "Order")),  # instructor
    b'"name":"find_part"': (reply({"name": "chain"}, "find_part"), reply(ANSWER)),
    b"": (reply(STEP), reply(ANSWER)),
}


class Connection(asyncio.Protocol):
    unread = b""

    def connection_made(self, transport):
        self.write = transport.write

    def data_received(self, data):
        self.unread += data
        head, gap, body = self.unread.partition(b"\r\n\r\n")
        if not gap or len(body) < int(head.lower().partition(b"content-length:")[2].partition(b"\r")[0]):
            return
        self.unread = b""
        seen["requests"] += 1
        seen["body"] = body
        step, answer = next(replies for mark, replies in REPLIES.items() if mark in body)
        if head.startswith(b"POST /slow/"):
            asyncio.get_running_loop().call_later(LATENCY, self.write, answer)
        elif head.startswith(b"POST /stream/"):
            self.write(STREAM)
        else:
            self.write(step if head.startswith(b"POST /tools/") and body.count(IN_STOCK.encode()) < 2 else answer)


async def main():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=4096)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    while await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps({"url": url, "requests": seen["requests"], "body": seen["body"].decode()}), flush=True)


asyncio.run(main())
