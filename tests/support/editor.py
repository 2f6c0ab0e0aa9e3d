"""A language client that talks to a real `nola lsp` process, as an editor does."""

import json
import queue
import subprocess
import threading
from pathlib import Path

from pygls.uris import to_fs_path

from tests.support.cli import NOLA, environment

EVERYTHING = {"start": {"line": 0, "character": 0}, "end": {"line": 9999, "character": 0}}


class Refused(Exception):
    """The server answered with an error."""


class Editor:
    """A place in a file is named by the text just after it, so `at="name"` is the start of the last `name`."""

    def __init__(self, folder, command=(*NOLA, "lsp"), capabilities=None, env=None, options=None):
        self.folder, self.texts, self.versions, self.count = Path(folder), {}, {}, 0
        self.published, self.asked, self.messages = {}, [], []
        self.process = subprocess.Popen(
            command, cwd=folder, env=environment(env), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.incoming = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()
        start = {"processId": None, "rootUri": self.folder.as_uri(), "capabilities": capabilities or {}}
        self.capabilities = self.request("initialize", {**start, "initializationOptions": options})["capabilities"]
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

    def applied(self, edit):
        """The text that each file would have after a workspace edit, by its name."""
        results = {}
        for uri, edits in edit["changes"].items():
            path = Path(to_fs_path(uri))
            name = path.relative_to(self.folder).as_posix()
            text = self.texts[name] if name in self.texts else path.read_bytes().decode("utf-8-sig")
            for each in sorted(edits, key=lambda each: span_in(text, each["range"]), reverse=True):
                start, end = span_in(text, each["range"])
                text = text[:start] + each["newText"] + text[end:]
            results[name] = text
        return results

    def request(self, method, params):
        self.count += 1
        self.send(id=self.count, method=method, params=params)
        while "method" in (message := self._next()) or message["id"] != self.count:
            pass
        if "error" in message:
            raise Refused(message["error"]["message"])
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
        elif message.get("method") == "window/showMessage":
            self.messages.append(message["params"]["message"])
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


def offset_in(text, position):
    lines = text.split("\n")
    line = "".join(lines[position["line"] :][:1]).encode("utf-16-le")[: position["character"] * 2]
    return sum(len(above) + 1 for above in lines[: position["line"]]) + len(line.decode("utf-16-le"))


def span_in(text, where):
    return offset_in(text, where["start"]), offset_in(text, where["end"])


def covered(text, where):
    return text[slice(*span_in(text, where))]
