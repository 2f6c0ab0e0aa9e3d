"""`nola check`, `fmt --check` and `build` on a generated project, at 200 files and at 2,000.

Y is the time that a process takes to parse the same files, lowered, with LibCST. Times are medians of interleaved
rounds, each a whole process: first on the clock, then CPU, children included. Memory is the peak of the process and
its children together, sampled in a round of its own.

    python benchmarks/toolchain.py [ROUNDS] [FILES ...]
"""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from nola_core.compiler import lower

NOLA = [sys.executable, "-m", "nola_cli"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
PARSE = "import libcst, pathlib\nfor p in pathlib.Path('../lowered').iterdir(): libcst.parse_module(p.read_bytes())"
MODULE = '''\
"""The counter of workshop {n}."""

from typing import Literal

from pydantic import BaseModel

from shop.counter_{before} import search_{before}

`You work at the counter of bike workshop {n}.`


class Job{n}(BaseModel):
    fault: str
    minutes: int
    urgency: Literal["low", "high"] = "low"


def search_{n}(words: str, limit: int = 5) -> list[str]:
    """Find parts in stock."""
    return [word.upper() for word in words.split()][:limit]


def book(fault: str, bay: int) -> int:
    if not fault:
        raise ValueError("a job needs a fault")
    return len(fault) * bay


infer def take_in(.message: str, bay: int = 2) -> Job{n}:
    `Keep to what the rider says.`
    .bike = ask `the make and model`: str
    job = ask `the job for bay ${{bay}}` [search_{n}, search_{before}]: Job{n}
    if ask `is it unsafe to ride?` job: bool:
        job.urgency = "high"
    return job


async def quote(message: str, rates: dict[str, int]) -> float:
    job = ask take_in(message)
    price = ask `a quote for` job `at the rates in` rates: float
    ticket = ask book(`the fault, in a few words`: str, job.minutes)
    return price + ticket


def totals(jobs: list[Job{n}]) -> dict[str, int]:
    minutes: dict[str, int] = {{}}
    for job in jobs:
        # Urgent work is counted apart.
        minutes[job.urgency] = minutes.get(job.urgency, 0) + job.minutes
    return minutes
'''


def generate(folder: Path, files: int) -> Path:
    """A project of 50-line modules, each of which imports a tool from another."""
    (folder / "shop").mkdir(parents=True)
    (folder / "pyproject.toml").write_text('[project]\nname = "shop"\nrequires-python = ">=3.11"\n', encoding="utf-8")
    (folder / ".gitignore").write_text("dist/\n.env\n", encoding="utf-8")
    (folder / "shop/counter_0.py").write_text("def search_0(words: str) -> list[str]:\n    return []\n", "utf-8")
    for n in range(1, files + 1):
        (folder / f"shop/counter_{n}.pyn").write_text(MODULE.format(n=n, before=n // 2), encoding="utf-8")
    return folder


def timed(command: list[str], folder: Path) -> tuple[float, float]:
    started, before = time.perf_counter(), os.times()
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, encoding="utf-8")
    wall, after = time.perf_counter() - started, os.times()
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[:2000]}{done.stderr[:2000]}")
    return wall, after.children_user + after.children_system - before.children_user - before.children_system


def peak_memory(command: list[str], folder: Path) -> float:
    process = psutil.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.005)
    return peak / 2**20


def measure(folder: Path, files: int, rounds: int) -> dict[str, tuple[float, float, float, float]]:
    project = generate(folder / "project", files)
    (folder / "lowered").mkdir()
    for path in project.rglob("*.pyn"):
        (folder / "lowered" / path.stem).write_text(lower(path.read_text(encoding="utf-8")).text, encoding="utf-8")

    def forget() -> None:
        for name in (".nola", ".ruff_cache", "dist"):
            shutil.rmtree(project / name, ignore_errors=True)

    def edit() -> None:
        path = project / "shop/counter_1.pyn"
        path.write_bytes(b"# edited\n" + path.read_bytes())

    cases: dict[str, tuple[Callable[[], object], list[str], float]] = {
        "Y": (list, [sys.executable, "-c", PARSE], 1),
        "check, cold": (forget, [*NOLA, "check"], 2.5),
        "check, one edit": (edit, [*NOLA, "check"], 1),
        "fmt --check, cold": (forget, [*NOLA, "fmt", "--check"], 2.5),
        "fmt --check, unchanged": (list, [*NOLA, "fmt", "--check"], 0.5),
        "build": (forget, [*NOLA, "build"], 1),
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in cases}
    memory = {}
    for number in range(rounds + 1):
        for name, (prepare, command, _) in cases.items():
            prepare()
            if number:
                times[name].append(timed(command, project))
            else:
                memory[name] = peak_memory(command, project)
    medians = {name: [statistics.median(column) for column in zip(*times[name], strict=True)] for name in cases}
    return {name: (medians[name][0], medians[name][1], memory[name], cases[name][2]) for name in cases}


def main() -> None:
    rounds, *sizes = [int(word) for word in sys.argv[1:]] or [3]
    first = None
    for files in sizes or [200, 2000]:
        with tempfile.TemporaryDirectory() as folder:
            results = measure(Path(folder), files, rounds)
        first = first or results
        print(f"\n{files:,} files, {files * MODULE.count(chr(10)):,} lines")
        print(f"{'':24}{'seconds':>8}{'in Y':>6}{'goal':>6}{'CPU s':>7}{'in Y':>6}{'MiB':>6}{'growth':>8}")
        for name, (wall, cpu, memory, goal) in results.items():
            y_wall, y_cpu = results["Y"][0], results["Y"][1] or float("nan")
            row = f"{wall:>8.2f}{wall / y_wall:>6.2f}{goal:>6}{cpu:>7.2f}{cpu / y_cpu:>6.2f}{memory:>6.0f}"
            print(f"{name:24}{row}{wall / first[name][0]:>7.1f}x")


if __name__ == "__main__":
    main()
