"""How long `nola run` takes on the tool-use starter, against a bare process that defines one pydantic model.

The commands take turns, with warm bytecode caches. Figures are medians. Needs Linux or macOS, for `os.wait4`.
"""

import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 21
NOLA = str(Path(sysconfig.get_path("scripts"), "nola"))
BARE = "from pydantic import BaseModel\n\nclass Answer(BaseModel):\n    text: str\n    source: str | None\n"
# Without `site`, no .pth has run. The first imports are those that `site` itself has made by then.
PTH = """
import os, site, sys, time
sys.path.append(sys.argv[1])
start = time.perf_counter()
import nola_core; nola_core.install()
print(time.perf_counter() - start)
"""


def measure(command: list[str], folder: Path, env: dict[str, str]) -> tuple[float, float, float]:
    """Wall and CPU time in ms, and peak memory in MiB."""
    start = time.perf_counter()
    child = subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    wall = time.perf_counter() - start
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{command} failed")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return wall * 1000, (usage.ru_utime + usage.ru_stime) * 1000, peak


def main() -> None:
    import nola_core

    env = {name: value for name, value in os.environ.items() if not name.startswith(("NOLA_", "PYTHONDONTWRITE"))}
    commands = {
        "python, one pydantic model": [sys.executable, "bare.py"],
        "nola run, tool-use starter": [NOLA, "run"],
        "nola --help": [NOLA, "--help"],
        "python, nothing": [sys.executable, "-c", "pass"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "demo")
        subprocess.run([NOLA, "create", str(folder), "--template", "tool-use"], check=True, stdout=subprocess.DEVNULL)
        (folder / "bare.py").write_text(BARE, encoding="utf-8")
        rounds = [[measure(command, folder, env) for command in commands.values()] for _ in range(ROUNDS + 1)][1:]
    medians = [
        [statistics.median(figures) for figures in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
    ]

    print(f"{'':<28}{'wall ms':>9}{'CPU ms':>9}{'peak MiB':>10}{'wall x':>8}{'CPU x':>8}")
    base_wall, base_cpu, _ = medians[0]
    for name, (wall, cpu, peak) in zip(commands, medians, strict=True):
        print(f"{name:<28}{wall:>9.1f}{cpu:>9.1f}{peak:>10.1f}{wall / base_wall:>8.2f}{cpu / base_cpu:>8.2f}")

    probe = [sys.executable, "-S", "-c", PTH, str(Path(nola_core.__file__).parent.parent)]
    cost = statistics.median(float(subprocess.check_output(probe, env=env)) for _ in range(ROUNDS))
    print(f"\nThe .pth file adds {cost * 1000:.2f} ms to every Python's start.")


if __name__ == "__main__":
    main()
