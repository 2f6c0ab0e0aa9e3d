"""Stands in for the `cactus-needle` package, with its signatures. It does as the files in STAND_IN_FOLDER say."""

import json
import os
import time
from pathlib import Path

FOLDER = Path(os.environ["STAND_IN_FOLDER"])
_WATCHED = ("NEEDLE_TELEMETRY", "DO_NOT_TRACK", "HF_HUB_OFFLINE")
_AT_IMPORT = {name: os.environ.get(name) for name in _WATCHED}


def _script():
    return json.loads((FOLDER / "script.json").read_text(encoding="utf-8"))


def _misbehave(how):
    if how == "raise":
        raise RuntimeError("the engine said no")
    if how == "crash":
        os._exit(9)
    if how == "hang":
        time.sleep(60)


class Needle:
    def __init__(
        self,
        tools=None,
        system=None,
        weights=None,
        tool_index_path=None,
        buffer_size=65536,
        auto_date=True,
        generation=None,
        stateless=False,
    ):
        seen = {"tools": tools, "system": system, "weights": weights, "stateless": stateless, "env": _AT_IMPORT}
        with open(FOLDER / "log.jsonl", "a", encoding="utf-8") as log:
            print(json.dumps({**seen, "pid": os.getpid(), "home": os.path.expanduser("~")}), file=log)
        os.write(1, b"native code writes here\n")
        _misbehave(_script().get("load"))

    def complete(self, text="", max_new_tokens=512):
        script = _script()
        _misbehave(script.get("complete"))
        return json.loads(json.dumps(script["reply"]).replace("$QUERY", json.dumps(text)[1:-1]))

    def reset(self):
        pass

    def close(self):
        pass
