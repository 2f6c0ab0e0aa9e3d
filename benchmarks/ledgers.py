"""Recording, opening and searching a large ledger, and recording a long conversation. Usage: ledgers.py [ENTRIES]"""

import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from nola_core import Conversation, Model, NolaError, Reply, Request, ask, configure
from nola_core.values.messages import UserMessage
from nola_providers import cached, record, replay


class Labeller:
    name, supports = "labeller", frozenset[str]()

    def complete(self, request: Request) -> Reply:
        return Reply("brakes")


def note(row: int) -> str:
    return f"Repair {row}: the rear brake rubs when the bike leans, and the lever is soft."


def request(row: int, words: str = "the part at fault in") -> Request:
    return Request((UserMessage(("",), {"task": [words, {"name": "note", "value": note(row)}]}),))


def cpu(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def label(rows: range) -> None:
    for row in rows:
        ask("the part at fault in", {"note": note(row)}).run()


def miss(model: Model, row: int) -> None:
    try:
        model.complete(request(row, "the parts at fault in"))
    except NolaError as error:
        assert f"line {row + 1} " in str(error), error
    else:
        raise AssertionError("that was a hit")


def talk(model: Model, turns: int) -> str:
    """The CPU time of one turn, early and late in a conversation."""
    chat = Conversation()
    intents = [
        ask("reply to", {"note": note(turn) * 6}).with_model(model).with_conversation(chat) for turn in range(turns)
    ]
    spent = [cpu(intent.run) for intent in intents]
    return f"{statistics.median(spent[5:25]) * 1e6:.0f}, {statistics.median(spent[-20:]) * 1e6:.0f} µs"


def main(entries: int, path: Path) -> None:
    rows: list[tuple[str, str]] = []
    cache = cached(Labeller(), path)
    configure(model=cache)
    label(range(entries // 10))
    early = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    rest = range(entries // 10, entries)
    rows.append(("cached: a whole ask that records", f"{cpu(lambda: label(rest)) / len(rest) * 1e6:.0f} µs"))
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / early
    rows.append(("cached: peak memory, against a tenth of the job", f"{growth:.2f} times"))
    copy = path.rename(path.with_name("copy.replay.jsonl"))
    for name, model in ("cached", cached(Labeller(), copy)), ("replay", replay(copy)):
        rows.append((f"{name}: open", f"{cpu(lambda model=model: model.complete(request(0))):.2f} s"))
        requests = [request(row) for row in range(0, entries, max(entries // 2000, 1))]
        spent = cpu(lambda model=model, requests=requests: [model.complete(each) for each in requests])
        rows.append((f"{name}: a hit", f"{spent / len(requests) * 1e6:.0f} µs"))
    rows.append(("replay: a miss, explained", f"{cpu(lambda: miss(model, entries // 2)):.2f} s"))
    for name, model in ("no ledger", Labeller()), ("record", record(Labeller(), path)), ("replay", replay(path)):
        rows.append((f"{name}: turns 15 and 390 of a conversation", talk(model, 400)))
    rows.append(("the ledger of those 400 turns", f"{path.stat().st_size / 1e6:.2f} MB"))
    print(f"{entries:,} entries, {copy.stat().st_size / 1e6:.0f} MB; CPU time")
    for what, figure in rows:
        print(f"{what:50}{figure:>16}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(int(sys.argv[1]) if sys.argv[1:] else 100_000, Path(folder, "job.replay.jsonl"))
