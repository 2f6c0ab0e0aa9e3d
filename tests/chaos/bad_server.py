"""A model server on a bad day. Run as a module, it prints its URL and serves until its input closes.

The right answer follows from the ask's number alone, so an answer that reaches the wrong ask shows.
"""

import collections
import gzip
import itertools
import random
import re
import socket
import socketserver
import struct
import sys
import time

import httpx

from tests.chaos.size import SEED
from tests.support import fakes
from tests.support.server import Server

FAKES = {"chat": fakes.FakeChat, "responses": fakes.FakeResponses, "messages": fakes.FakeMessages}
FAKES["gemini"] = fakes.FakeGemini
IMPATIENT = 0.3
"""The timeout of an ask that says it is impatient. Only those are kept waiting."""

_JUNK = [b"", b"null", b"[]", b"{}", b"<html>Bad gateway</html>", b'{"choices": [7], "output": 7, "content": 7}']
_JUNK += [b"\xff\xfe\0", b"data: {\n\n", b'data: {"type": 7, "choices": 7, "candidates": 7}\n\n', b"[" * 5000]
_tries = collections.Counter()
_serial = itertools.count()


def words(number):
    return f"Rim №{number} is bent 🚲"


def right_reply(api, path, body):
    text = body.decode()
    number, steps, typed = map(int, re.search(r"job-(\d+)-(\d)-(\d)", text).groups())
    done = len(set(re.findall(rf"done-{number}-\d", text)))
    if done < steps:
        item = fakes.Calls(("work", {"number": number, "step": done, "serial": next(_serial)}))
    else:
        item = {"number": number, "words": words(number)} if typed else words(number)
    fake = FAKES[api]([item])
    fake.check, fake.serial = lambda _: None, done
    return number, fake.transport.handle_request(httpx.Request("POST", f"http://fake{path}", content=body)).read()


def whole(body, status=200, more=b""):
    return b"HTTP/1.1 %d X\r\ncontent-length: %d\r\n%b\r\n%b" % (status, len(body), more, body)


def chunked(body):
    parts = [body[start : start + 200] for start in range(0, len(body), 200)]
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in [*parts, b""])
    return b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n" + chunks


class Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        while line := self.rfile.readline():
            head = b"".join(itertools.takewhile(bytes.strip, self.rfile))
            length = int(re.search(rb"(?i)content-length: (\d+)", head)[1])
            if len(body := self.rfile.read(length)) < length:
                return
            _, api, path = line.split()[1].decode().split("/", 2)
            number, reply = right_reply(api, "/" + path, body)
            _tries[number] += 1
            if not self.answer(reply, random.Random(f"{SEED}/{number}/{_tries[number]}"), b"impatient" in body):
                return

    def answer(self, reply, dice, impatient):
        """Whether the connection stays open."""
        send, good = self.wfile.write, dice.choice([whole, chunked])(reply)
        cut = dice.randrange(len(good))
        if impatient:
            send(good[:cut])
            time.sleep(IMPATIENT * 2)
            send(good[cut:])
            return True
        match dice.randrange(26):
            case 0:
                return False
            case 1:
                send(good[:cut])
                return False
            case 2:
                send(good[:cut])
                self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.request.close()
                return False
            case 3:  # With no length, only the content can show that it was cut.
                send(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n" + reply[: dice.randrange(len(reply))])
                return False
            case 4:
                send(dice.randbytes(200))
                return False
            case 5:
                send(good)
                return False
            case 6 | 7:
                start = 0
                while start < len(good):
                    send(good[start : (start := start + dice.choice([1, 2, 7, 150]))])
                    time.sleep(0.0002)
            case 8:
                send(whole(b'{"error": {"message": "slow down"}}', 429, b"retry-after: 0\r\n"))
            case 9:
                send(whole(dice.choice(_JUNK), dice.choice([500, 502, 503])))
            case 10:
                send(whole(dice.choice(_JUNK)))
            case 11:
                send(whole(reply[: dice.randrange(len(reply))]))
            case 12:
                send(whole(gzip.compress(reply)[:-20], 200, b"content-encoding: gzip\r\n"))
            case 13:  # The second copy must not answer the next request.
                send(good + good)
            case 14:
                send(b"HTTP/1.1 100 Continue\r\n\r\n" + good)
            case _:
                send(good)
        return True


if __name__ == "__main__":
    with Server(None, handler_class=Handler) as server:
        print(server.url, flush=True)
        sys.stdin.read()
