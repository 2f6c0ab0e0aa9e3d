"""What `nola console` costs the program that it watches, with a model that answers at once.

Each program times its own asks, alone and watched in turn, with the view going to a pipe. Figures are medians, in
microseconds for each ask. "CPU" is the program's own; "wall" includes any wait for the console, which is another
process. The last column is the CPU time to read the finished trace and print it again, less the command's start-up.
Needs Linux or macOS, where `os.times` counts children.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 5
CONSOLE = [sys.executable, "-m", "nola_cli", "console"]
PROGRAM = """
import sys, time
from nola_core import ask, configure, gather
from nola_providers import mock_provider, tool_calls

def look(word: str) -> list[str]:
    return [word] * 5

def answer(request):
    return tool_calls(("look", {"word": "gears"})) if request.tools and len(request.transcript) == 1 else "Fine. " * 20

configure(model=mock_provider(answer))
kind, count = sys.argv[1], int(sys.argv[2])
one = ask("a summary of", {"note": "It skips. " * 30}, *([[look]] if kind == "tool loop" else []))
one.run()
wall, cpu = time.perf_counter(), time.process_time()
if kind == "gather":
    gather([one] * count).run()
else:
    for _ in range(count):
        one.stream().result if kind == "stream, 20 pieces" else one.run()
print(time.process_time() - cpu, time.perf_counter() - wall, file=sys.stderr)
"""
CASES = [("one by one", 1000), ("tool loop", 1000), ("stream, 20 pieces", 1000), ("gather", 1000), ("gather", 10_000)]


def run(command: list[str], folder: str) -> tuple[list[float], float]:
    """What the program reported, and the whole command's CPU seconds."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("NOLA_", "PYTHONDONTWRITE"))}
    started = sum(os.times()[2:4])
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True)
    return [float(word) for word in done.stderr.split()], sum(os.times()[2:4]) - started


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pyproject.toml").touch()
        Path(folder, "main.py").write_text(PROGRAM, encoding="utf-8")
        nothing = [sys.executable, "-c", "pass"]
        start_up = statistics.median(
            run([*CONSOLE, "--", *nothing], folder)[1] - run(nothing, folder)[1] for _ in range(ROUNDS)
        )
        empty = statistics.median(run([*CONSOLE, "--last"], folder)[1] for _ in range(ROUNDS))
        print(f"The console adds {start_up * 1000:.0f} ms of CPU to a program that does nothing.\n")
        print(f"{'':18}{'asks':>7}{'CPU alone':>11}{'watched':>9}{'wall alone':>12}{'watched':>9}{'--last':>8}")
        for kind, count in CASES:
            program, rounds = [sys.executable, "main.py", kind, str(count)], []
            for _ in range(ROUNDS):
                alone, watched = run(program, folder)[0], run([*CONSOLE, "--", *program], folder)[0]
                again = run([*CONSOLE, "--last"], folder)[1] - empty
                rounds.append((alone[0], watched[0], alone[1], watched[1], again))
            figures = [statistics.median(column) / count * 1e6 for column in zip(*rounds, strict=True)]
            print(f"{kind:18}{count:>7,}" + "{:>11.0f}{:>9.0f}{:>12.0f}{:>9.0f}{:>8.0f}".format(*figures))


if __name__ == "__main__":
    main()
