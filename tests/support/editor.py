"""A language client that talks to a real `nola lsp` process, as an editor does."""

import json
import queue
import subprocess
import threading
from pathlib import Path

from tests.support.cli import NOLA, environment


class Editor:
    """A place in a file is named by the text just after it, so `at="name"` is the start of the last `name`."""

    def __init__(self, folder, command=(*NOLA, "lsp"), capabilities=None, env=None):
        self.folder, self.texts, self.versions, self.count = Path(folder), {}, {}, 0
        self.published, self.asked = {}, []
        self.process = subprocess.Popen(
            command, cwd=folder, env=environment(env), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.incoming = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()
        start = {"processId": None, "rootUri": self.folder.as_uri(), "capabilities": capabilities or {}}
        self.capabilities = self.request("initialize", start)["capabilities"]
        self.send(method="initialized", params={})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.request("shutdown", None)
            self.send(method="exit")
            assert self.process.wait(30) == 0
        finally:
            self.process.kill()
            self.process.wait()
            self.process.stdin.close()

    def uri(self, name):
        return (self.folder / name).as_uri()

    def type(self, name, text):
        """Open or change a file, and do not wait."""
        self.count += 1
        document = {"uri": self.uri(name), "version": self.count}
        if name in self.texts:
            change = {"textDocument": document, "contentChanges": [{"text": text}]}
            self.send(method="textDocument/didChange", params=change)
        else:
            opened = {**document, "languageId": "nola", "text": text}
            self.send(method="textDocument/didOpen", params={"textDocument": opened})
        self.texts[name], self.versions[name] = text, self.count

    def edit(self, name, text):
        """Open or change a file, and give its diagnostics."""
        self.type(name, text)
        return self.diagnostics(name)

    def diagnostics(self, name, until=lambda found: True):
        while True:
            latest = self.published.get(self.uri(name), {})
            if latest and latest.get("version") == self.versions.get(name) and until(latest["diagnostics"]):
                return latest["diagnostics"]
            self._next()

    def close(self, name):
        del self.texts[name], self.versions[name]
        self.send(method="textDocument/didClose", params={"textDocument": {"uri": self.uri(name)}})

    def query(self, feature, name, at=None, after=None, **more):
        params = {"textDocument": {"uri": self.uri(name)}, **more}
        if at or after:
            text = self.texts[name]
            before = text[: text.rindex(at) if at else text.rindex(after) + len(after)].split("\n")
            params["position"] = {"line": len(before) - 1, "character": len(before[-1].encode("utf-16-le")) // 2}
        return self.request(f"textDocument/{feature}", params)

    def request(self, method, params):
        self.count += 1
        self.send(id=self.count, method=method, params=params)
        while "method" in (message := self._next()) or message["id"] != self.count:
            pass
        assert "error" not in message, message
        return message["result"]

    def send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.process.stdin.flush()

    def _next(self):
        message = self.incoming.get(timeout=60)
        assert message, "the server has stopped"
        if message.get("method") == "textDocument/publishDiagnostics":
            self.published[message["params"]["uri"]] = message["params"]
        elif "method" in message and "id" in message:
            self.asked.append(message)
            self.send(id=message["id"], result=None)
        return message

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                if line.startswith(b"Content-Length:"):
                    size = int(line.split(b":")[1])
                elif not line.strip():
                    self.incoming.put(json.loads(output.read(size)))
        self.incoming.put(None)
