"""The local shortlist: its recall, its speed, and the prompt bytes that it saves.

    python benchmarks/router.py CASES.jsonl

Each line of the file has a `query`, the `tools` offered (name, description, parameters) and the right `tool`, or null.
The tools of the answerable cases are pooled by name into one catalogue, and the first definition is kept.

The cases are split in two by a hash of the right tool's name. Choose between methods on the development half only.
"""

import argparse
import json
import os
import statistics
import time
import zlib
from importlib.util import find_spec
from pathlib import Path

from nola_core import Tool, using
from nola_providers import mock_provider
from nola_router import Router


def as_tools(definitions):
    return [Tool(d["name"], d["description"], d["parameters"], print) for d in definitions]


def build(definitions, embed):
    os.environ["NOLA_EMBED"] = str(int(embed))
    tools = as_tools(definitions)
    started = time.process_time()
    return Router(tools), time.process_time() - started


def run(router, cases):
    """Each case's shortlist, and the CPU milliseconds that it took."""
    shortlists, times = [], []
    for case in cases:
        started = time.thread_time()
        ranked = router.rank(case["query"])
        times.append((time.thread_time() - started) * 1000)
        shortlists.append([tool.name for tool in ranked])
    return shortlists, times


def recall(pairs, depth):
    return f"{statistics.mean(case['tool'] in names[:depth] for case, names in pairs):.1%}" if pairs else "-"


def size(definitions):
    return len(json.dumps(definitions, ensure_ascii=False, separators=(",", ":")).encode("utf-8"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path)
    lines = parser.parse_args().cases.read_text(encoding="utf-8-sig").split("\n")
    cases = [case for case in map(json.loads, filter(str.strip, lines)) if case["tool"]]
    pool = {}
    for case in cases:
        for tool in case["tools"]:
            pool.setdefault(tool["name"], tool)
    definitions = list(pool.values())
    held_out = [zlib.crc32(case["tool"].encode("utf-8")) % 2 == 1 for case in cases]
    print(f"{len(cases)} queries ({sum(held_out)} held out), {len(pool)} tools\n")

    methods = {"BM25": False, "BM25 + MiniLM": True} if find_spec("onnxruntime") else {"BM25": False}
    speeds = []
    print(f"{'method':15}{'recall@1':>10}{'recall@5':>10}{'@5 development':>16}{'@5 held out':>13}")
    for method, embed in methods.items():
        router, built = build(definitions, embed)
        if problem := router.handle("test", execute=False).embed_error:
            raise SystemExit(problem)
        shortlists, times = run(router, cases)
        pairs = list(zip(cases, shortlists, strict=True))
        halves = [[pair for pair, held in zip(pairs, held_out, strict=True) if held == side] for side in (False, True)]
        print(f"{method:15}{recall(pairs, 1):>10}{recall(pairs, 5):>10}", end="")
        print(f"{recall(halves[0], 5):>16}{recall(halves[1], 5):>13}")
        speeds.append((method, len(pool), built, times))
        if not embed:
            offered = statistics.mean(size([pool[name] for name in names]) for names in shortlists)
    if len(methods) == 1:
        print("(install the `embed` extra for the row with MiniLM)")

    # Copies of the same tools are a hard case: every word's list of tools grows in step with the catalogue.
    copies = [{**(d := definitions[i % len(pool)]), "name": f"{d['name']}_{i}"} for i in range(10_000)]
    router, built = build(copies, embed=False)
    speeds.append(("BM25", len(copies), built, run(router, cases)[1]))
    print(f"\n{'CPU time':15}{'tools':>10}{'index, s':>10}{'median, ms':>12}{'p99, ms':>10}")
    for method, count, built, times in speeds:
        worst = statistics.quantiles(times, n=100)[-1]
        print(f"{method:15}{count:>10,}{built:>10.2f}{statistics.median(times):>12.2f}{worst:>10.2f}")

    whole = size(definitions)
    print(f"\nTool definitions in a prompt: {whole:,} bytes for all, {offered:,.0f} for a shortlist", end="")
    print(f" ({1 - offered / whole:.1%} saved)")


if __name__ == "__main__":
    os.environ["NOLA_NEEDLE"] = "0"
    with using(model=mock_provider(lambda request: "")):  # So that no config or key brings in Jev.
        main()
