"""The model of `batch_job.pyn`: a Chat Completions server on loopback that counts what each row has paid for."""

import asyncio
import collections
import json
import re
import sys
import threading
from pathlib import Path

JOB = Path(__file__).with_name("batch_job.pyn")


class PriceServer:
    def __init__(self, delay=0.0):
        self.delay = delay
        self.paid = collections.Counter()  # By row and turn.
        self.requests = self.open = self.most_open = 0

    def command(self, ledger, rows, *options):
        return [sys.executable, "-m", "nola_cli", "run", *map(str, [JOB, self.url, ledger, rows, *options])]

    @property
    def rows_paid_twice(self):
        return len({row for (row, _), times in list(self.paid.items()) if times > 1})

    def _answer(self, body):
        messages = body["messages"]
        prompt = messages[1]["content"]
        row = int(re.search(r'<input name="row">\n(\d+)', prompt)[1])
        self.paid[row, len(messages)] += 1
        if "tools" in body and len(messages) == 2:
            functions = [{"name": name, "arguments": f'{{"row":{row}}}'} for name in ("list_price", "write_off")]
            return {"tool_calls": [{"id": each["name"], "type": "function", "function": each} for each in functions]}
        cents = int(messages[3]["content"]) if "tools" in body else row * 7
        told = '<context module="batch_job">\nYou price bike parts.' in prompt
        return {"content": json.dumps({"row": row, "cents": cents if told else -1})}

    async def _talk(self, reader, writer):
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                message = self._answer(json.loads(body))
                self.requests += 1
                self.open += 1
                self.most_open = max(self.most_open, self.open)
                if self.delay:
                    await asyncio.sleep(self.delay)
                self.open -= 1
                reply = json.dumps({"model": "fake", "choices": [{"finish_reason": "stop", "message": message}]})
                head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(reply)}\r\n\r\n"
                writer.write((head + reply).encode())
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            pass  # The job has ended or been killed, or the server is stopping.
        finally:
            writer.close()

    async def _serve(self, ready):
        server = await asyncio.start_server(self._talk, "127.0.0.1", 0, backlog=1024)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        ready.set()
        await self._stop.wait()
        server.close()

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(ready),), daemon=True)
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
