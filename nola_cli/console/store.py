"""Traces on disk: `.nola/traces/RUN/`, with one file for each process and one for the console's own notes."""

import heapq
import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nola_cli import state
from nola_cli.files import file_error
from nola_cli.project import root_of
from nola_core import runs
from nola_core.errors import NolaError
from nola_core.observe import trace

Record = dict[str, Any]
KEPT_RUNS = 10
_RUN_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}-[0-9a-f]{6}")


def home() -> Path:
    """Under the project that holds the working directory, so that `--last` looks where the run was started."""
    return root_of(".") / state.FOLDER / "traces"


class Trace:
    """One run's files, read as they grow. Each record is given out once, with the name of its file as `process`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read: dict[str, int] = {}

    @classmethod
    def new(cls) -> "Trace":
        traces = home()
        try:
            state.make_folder(traces.parent)
            traces.mkdir(mode=0o700, exist_ok=True)
            for old in _runs(traces)[: 1 - KEPT_RUNS]:
                shutil.rmtree(old, ignore_errors=True)
            (folder := traces / runs.new_run()).mkdir(mode=0o700)
        except OSError as error:
            raise file_error("write", traces, error) from None
        return cls(folder)

    @classmethod
    def last(cls) -> "Trace":
        if not (found := _runs(home())):
            raise NolaError(
                "NOLA3036",
                "no run has been watched in this project yet",
                hint="run `nola console` first, from this folder",
            )
        return cls(found[-1])

    def note(self, kind: str, **details: Any) -> None:
        """Add a record of the console's own."""
        try:
            with open(trace.create(self.folder, "console"), "w", encoding="utf-8", newline="") as file:
                file.write(json.dumps({"kind": kind, "time": time.time(), **details}) + "\n")
        except OSError:  # The program may have removed the folder. Its exit code still matters more.
            pass

    def lengths(self) -> dict[str, int]:
        """How long each file is now."""
        try:
            names = [name.removesuffix(".jsonl") for name in os.listdir(self.folder) if name.endswith(".jsonl")]
            return {name: os.path.getsize(f"{self.folder}/{name}.jsonl") for name in names}
        except OSError:
            return {}

    def take(self, lengths: dict[str, int]) -> Iterator[Record]:
        """The new records within these lengths, in the order in which they happened."""
        files = [self._take(name, length) for name, length in lengths.items() if length > self._read.get(name, 0)]
        return files[0] if len(files) == 1 else heapq.merge(*files, key=lambda record: record["time"])

    def _take(self, name: str, length: int) -> Iterator[Record]:
        # The file is closed between batches, as a run may have more processes than we may have open files.
        while (start := self._read.get(name, 0)) < length:
            try:
                with open(os.path.join(self.folder, f"{name}.jsonl"), "rb") as file:
                    file.seek(start)
                    lines = file.readlines(min(length - start, 1 << 16) - 1 or 1)
            except OSError:
                return
            if not lines:
                return
            for line in lines:
                if not line.endswith(b"\n") or start >= length:  # It is still being written, or a crash tore it.
                    return
                start = self._read[name] = start + len(line)
                try:
                    record = json.loads(line)
                    record["time"], record["process"] = float(record["time"]), name
                except (ValueError, TypeError, KeyError):
                    continue
                yield record


def _runs(traces: Path) -> list[Path]:
    """Oldest first."""
    return sorted(path for path in traces.glob("*") if _RUN_NAME.fullmatch(path.name))
