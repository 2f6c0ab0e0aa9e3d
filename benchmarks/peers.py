"""Nola beside BAML, the openai SDK, instructor and pydantic-ai, against one fake server on loopback.

    python benchmarks/peers.py [--venvs FOLDER] [--only NAME ...] [--measures MEASURE ...] [--rounds N]
                               [--baseline CHECKOUT]

Each client is a file in clients/, and runs in a venv of its own, which the first run makes with pip. The clients take
turns, and figures are medians. Every answer is checked, and so is the number of requests. Needs Linux or macOS.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from report import machine, table

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "benchmarks" / "clients"

VENVS = {
    "nola": ["--editable", str(ROOT)],
    "nola-fast": ["--editable", f"{ROOT}[fast]"],
    "baml": ["baml-py", "pydantic"],
    "openai": ["openai"],
    "openai-aiohttp": ["openai[aiohttp]"],
    "instructor": ["instructor"],
    "pydantic-ai": ["pydantic-ai-slim[openai]"],
    "httpx": ["httpx", "pydantic", "sniffio"],  # Without sniffio, an awaited request costs more.
}


class Client(NamedTuple):
    venv: str
    module: str
    package: str
    variant: str = ""


CLIENTS = {
    "Nola": Client("nola", "use_nola", "httpcore", "native"),
    "Nola, fast": Client("nola-fast", "use_nola", "pyqwest", "native"),
    "Nola, unknown host": Client("nola", "use_nola", "pydantic"),
    "BAML": Client("baml", "use_baml", "baml-py"),
    "openai": Client("openai", "use_openai", "openai"),
    "openai, aiohttp": Client("openai-aiohttp", "use_openai", "aiohttp", "aiohttp"),
    "instructor": Client("instructor", "use_instructor", "instructor"),
    "pydantic-ai": Client("pydantic-ai", "use_pydantic_ai", "pydantic-ai-slim"),
    "httpx by hand": Client("httpx", "use_httpx", "httpx"),
    "bare socket": Client("httpx", "use_socket", "pydantic"),
}
OTHERS = ["openai", "instructor", "pydantic-ai"]
BASELINE = "Nola, baseline"

# Each has its heading, its rounds, and the seconds that a client gets in a round.
MEASURES = {
    "blocking": ("Blocking ask, CPU µs", 15, 0.1),
    "tool_loop": ("3-turn tool loop, CPU µs", 15, 0.1),
    "streamed": ("Streamed typed answer, CPU µs", 15, 0.1),
    "awaited": ("Awaited ask, CPU µs", 15, 0.1),
    "start": ("Start to first answer, ms", 9, 0),
    "bytes": ("Request bytes", 1, 0),
    "crowd": ("Asks a second, 1,000 in flight", 3, 1.5),
}

# How many times better than the best of these rivals Nola means to be, as it installs by default.
TARGETS = [
    ("blocking", ["BAML"], 3),
    ("blocking", OTHERS, 3.5),
    ("tool_loop", ["BAML"], 3),
    ("tool_loop", OTHERS, 3.5),
    ("streamed", ["BAML"], 2),
    ("awaited", ["BAML"], 2.5),
    ("awaited", OTHERS, 2.5),
    ("crowd", ["BAML"], 2),
    ("crowd", OTHERS, 3),
    ("start", ["BAML"], 1),
    ("start", OTHERS, 2),
    ("bytes", OTHERS, 1),
    ("bytes", ["BAML"], None),
    *((measure, [BASELINE], 1 / 1.05) for measure in MEASURES),
]

# No key, proxy or tracing setting reaches a client, and logs and update checks are off.
ENV = {"PATH": os.defpath, "BAML_LOG": "off", "DO_NOT_TRACK": "1"}
ENV |= {"PYDANTIC_AI_NO_BANNER": "1", "PYDANTIC_AI_NO_VERSION_CHECK": "1"}


def prepare(folder: Path, packages: list[str]) -> None:
    done = folder / "installed.txt"
    if not done.exists() or done.read_text(encoding="utf-8") != str(packages):
        print(f"Making {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, *packages], check=True)
        done.write_text(str(packages), encoding="utf-8")
    if "baml-py" in packages:
        shutil.copytree(FOLDER / "baml_src", folder / "baml_src", dirs_exist_ok=True)
        generate = [folder / "bin/baml-cli", "generate", "--no-version-check"]
        subprocess.run(generate, cwd=folder, env=ENV, check=True, stdout=subprocess.DEVNULL)


class Child(subprocess.Popen[str]):
    """A process that answers each line of JSON with another, and ends when its input does."""

    def __init__(self, *command: Any, env: dict[str, str]) -> None:
        super().__init__(command, cwd=FOLDER, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")

    def tell(self, *order: object) -> Any:
        assert self.stdin and self.stdout
        print(json.dumps(order), file=self.stdin, flush=True)
        return json.loads(self.stdout.readline() or sys.exit(f"{self.args!r} failed"))


class Runner:
    def __init__(self, name: str, venvs: Path, server: Child, stack: ExitStack) -> None:
        self.name, self.client, self.server = name, CLIENTS[name], server
        folder = venvs / self.client.venv
        prepare(folder, VENVS[self.client.venv])
        self.python = folder / "bin/python"
        self.env = ENV | {"SERVER": server.tell()["url"], "VARIANT": self.client.variant, "PYTHONPATH": str(folder)}
        self.worker = stack.enter_context(Child(self.python, "worker.py", self.client.module, env=self.env))
        self.version = f"{self.client.package} {self.worker.tell('version', self.client.package)}"

    def measure(self, measure: str, seconds: float) -> float | None:
        if measure == "streamed" and self.client.module not in ("use_nola", "use_baml"):
            return None
        before = self.server.tell()["requests"]
        asks, figure = self._start() if measure == "start" else self.worker.tell(measure, seconds)
        seen = self.server.tell()
        wanted = asks * (3 if measure == "tool_loop" else 1)
        if (sent := seen["requests"] - before) != wanted:
            sys.exit(f"{self.name}, {measure}: the server got {sent} requests, not {wanted}")
        if measure != "bytes":
            return float(figure)
        if lost := [words for words in figure if words not in seen["body"]]:
            sys.exit(f"{self.name} did not send {lost}")
        return len(seen["body"].encode("utf-8"))

    def _start(self) -> tuple[int, float]:
        program = f"import task, {self.client.module} as client; task.check(client.blocking()()); print(flush=True)"
        began = time.perf_counter()
        with Child(self.python, "-c", program, env=self.env) as child:
            assert child.stdout
            child.stdout.readline()
            took = time.perf_counter() - began
        if child.returncode:
            sys.exit(f"{self.name} failed to start")
        return 1, took * 1000


def verdicts(figures: dict[str, dict[str, float]]) -> Iterator[list[str]]:
    for measure, rivals, target in TARGETS:
        found = figures.get(measure, {})
        if found.keys() >= {"Nola", *rivals}:
            costs = {name: 1 / figure if measure == "crowd" else figure for name, figure in found.items()}
            best = min(rivals, key=costs.__getitem__)
            ratio = costs[best] / costs["Nola"]
            verdict = "none" if target is None else f"{target:.2g}, {'met' if ratio >= target else '**missed**'}"
            yield [MEASURES[measure][0], best, f"{ratio:.2f}", verdict]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--venvs", type=Path, default=ROOT / "benchmarks" / ".venv")
    parser.add_argument("--only", nargs="+", choices=CLIENTS, default=list(CLIENTS), metavar="NAME")
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--baseline", type=Path, help="another checkout of Nola to compare with")
    options = parser.parse_args()
    if options.baseline:
        VENVS["baseline"] = ["--editable", str(options.baseline.resolve())]
        CLIENTS[BASELINE] = CLIENTS["Nola"]._replace(venv="baseline")
        options.only.append(BASELINE)
    # The server holds a thousand connections for each client.
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (2**14 if hard < 0 else min(hard, 2**14), hard))

    figures: dict[str, dict[str, float]] = {}
    with ExitStack() as stack:
        server = stack.enter_context(Child(sys.executable, "server.py", env=ENV))
        runners = [Runner(name, options.venvs.resolve(), server, stack) for name in options.only]
        for measure in options.measures:
            heading, rounds, seconds = MEASURES[measure]
            print(f"Measuring: {heading}", file=sys.stderr)
            warm_up = measure != "crowd"  # One round of that takes the slowest clients most of a minute.
            turns = range(warm_up + (options.rounds or rounds))
            results = [[runner.measure(measure, seconds) for runner in runners] for _ in turns][warm_up:]
            columns = zip(options.only, zip(*results, strict=True), strict=True)
            figures[measure] = {name: statistics.median(found) for name, found in columns if None not in found}

    print(f"{machine()}; {', '.join(sorted({runner.version for runner in runners}))}.")
    rows = [[name, *(column.get(name, "") for column in figures.values())] for name in options.only]
    table(["Client", *(MEASURES[measure][0] for measure in figures)], rows)
    table(["Measure", "Against", "Nola, times better", "Target"], verdicts(figures))


if __name__ == "__main__":
    main()
