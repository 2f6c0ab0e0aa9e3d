"""What `nola eval` itself costs, as a whole process, against a fake server that answers at once.

    python benchmarks/evaluation.py [--peer PYTHON] [--sizes 10000 100000]

PYTHON is that of a venv with `pydantic-evals` and `pydantic-ai-slim[openai]`. Both sides run 16 cases at once, work out
the cost, and print a report. Nola also writes each answer to its ledger. A quarter of the cases fail.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from report import machine, table

CLIENTS = Path(__file__).parent / "clients"
SETUP = """
from task import ANSWER, KEY, MESSAGE, MODEL, WORDS
from order import Order
URL = "{url}/ask/v1"
"""
CONFIG = """
from nola_core import define_config
from nola_providers import openai
from setup import KEY, MODEL, URL
config = define_config(model=openai(MODEL, base_url=URL, api_key=KEY))
"""
NOLA = """
from setup import WORDS, Order
infer def read(message: str) -> Order:
    return ask `${WORDS}` message: Order
"""
PEER = """
import csv, sys
from dataclasses import dataclass
from pydantic_ai import Agent, NativeOutput
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
from setup import KEY, MODEL, URL, WORDS, Order

model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=URL, api_key=KEY))
agent = Agent(model, instructions=WORDS, output_type=NativeOutput(Order))

async def read(message):
    return (await agent.run(message)).output.rider

cases = [Case(inputs=row["message"], expected_output=row["rider"]) for row in csv.DictReader(open(sys.argv[1]))]
dataset = Dataset(name="orders", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(read, max_concurrency=16, progress=False)
print(f"{report.averages().assertions:.1%}")
"""


def measure(folder, *command):
    """Seconds, CPU seconds and peak MiB of a command that must score 75%."""
    environment = {**os.environ, "PYTHONPATH": str(CLIENTS), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0 and "75.0%" in printed, printed
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def rows(folder, sizes, peer):
    sys.path.insert(0, str(CLIENTS))
    from task import ANSWER

    def nola(size, *options):
        lines = (f"Order {n}: a chain and two tyres,{ANSWER['rider'] if n % 4 else 'Nobody'}" for n in range(size))
        (folder / f"{size}.csv").write_text("\n".join(["message,rider", *lines]))
        command = "eval", "orders.pyn:read", f"{size}.csv", "--expect", "rider", *options
        return measure(folder, sys.executable, "-m", "nola_cli", *command)

    nola(4)  # So that bytecode is cached.
    for size in (1000, *sizes):
        yield "nola eval", size, *nola(size)
        yield "nola eval --replay", size, *nola(size, "--replay")
        if peer and size == 1000:
            measure(folder, peer, "peer.py", "4.csv")
            yield "pydantic-evals", size, *measure(folder, peer, "peer.py", "1000.csv")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer", type=os.path.abspath)
    parser.add_argument("--sizes", type=int, nargs="*", default=[10_000, 100_000])
    options = parser.parse_args()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as name,
        subprocess.Popen([sys.executable, CLIENTS / "server.py"], **pipes) as server,
    ):
        print(file=server.stdin, flush=True)
        setup = SETUP.format(url=json.loads(server.stdout.readline())["url"])
        for file, text in {"setup.py": setup, "nola.config.py": CONFIG, "orders.pyn": NOLA, "peer.py": PEER}.items():
            Path(name, file).write_text(text)
        print(machine())
        table(["Run", "Cases", "Seconds", "CPU seconds", "Peak MiB"], rows(Path(name), options.sizes, options.peer))


if __name__ == "__main__":
    main()
