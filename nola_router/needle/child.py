"""The program in Needle's process: for each line of JSON on standard input, one on standard output.

It is run by its path and imports nothing of Nola. Its one argument is the parent's `sys.path`, as JSON.
"""

import contextlib
import json
import os
import sys
import threading
from pathlib import Path
from queue import SimpleQueue
from typing import Any


def main() -> None:
    # Keep the real standard output for replies; whatever the engine prints goes where standard error does.
    replies = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)
    sys.path[:] = json.loads(sys.argv[1])
    if cache := os.environ.get("NEEDLE3_CACHE"):
        # The package has no setting for its cache, which is always under the home folder.
        os.environ["HOME"] = os.environ["USERPROFILE"] = str(Path(cache).expanduser().resolve())
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        print(json.dumps(_answer(json.loads(requests.get()))), file=replies, flush=True)


def _listen(requests: "SimpleQueue[bytes]") -> None:
    for line in os.fdopen(os.dup(0), "rb"):
        requests.put(line)
    os._exit(0)  # The parent is gone. Leave, even if the engine hangs.


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    loaded = False
    try:
        import needle

        _stay_offline_if_cached()
        agent = needle.Needle(
            tools=request["tools"], system=request["system"] or None, weights=request["weights"], stateless=True
        )
        loaded = True
        try:
            return {"loaded": True, "reply": agent.complete(request["query"])}
        finally:
            agent.close()
    except Exception as error:
        return {"loaded": loaded, "error": f"{type(error).__name__}: {error}"}


def _stay_offline_if_cached() -> None:
    """The package reports each load to the model hub, even with all its files at hand, unless the hub is off."""
    with contextlib.suppress(ImportError, AttributeError):
        from needle.agent import fetch

        if all(Path(fetch.cache_dir(3), name).exists() for name in (fetch.base_weights(3), fetch.lib_name(3))):
            os.environ["HF_HUB_OFFLINE"] = "1"


if __name__ == "__main__":
    main()
