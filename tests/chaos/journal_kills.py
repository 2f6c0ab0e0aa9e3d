"""Four processes work through journalled runs that pay money, and are killed at random moments.

    python -m tests.chaos.journal_kills sqlite|postgres RUNS KILLS SEED FOLDER

Each request and each payment is appended to a file, outside the journal, and that file is what the checks believe.
PostgreSQL is stopped without warning halfway, and started again.
"""

import asyncio
import collections
import contextlib
import json
import multiprocessing
import os
import random
import sys
import time
from pathlib import Path

from nola_core import (
    LATER,
    JournalError,
    NotPending,
    Paused,
    Reply,
    RunBusy,
    ask,
    call,
    call_key,
    configure,
    gather,
    idempotent,
    infer,
)
from nola_providers import journal, mock_provider, tool_calls
from tests.support.postgres import Postgres

WORKERS = 4
LINES_IN_A_RUN = 5
OPEN, FINISHED, INTERRUPTED = 0, 1, 2
SHAPES = ("tool loop", "approvals", "parallel tools, awaited", "gather", "idempotent")


def note(*fields):
    descriptor = os.open(os.environ["WITNESS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, json.dumps(fields).encode() + b"\n")
    os.close(descriptor)


def pay(run: int, part: int) -> str:
    time.sleep(random.random() / 500)
    note("pay", run, part, call_key())
    time.sleep(random.random() / 500)
    return f"paid {run}/{part}"


@idempotent
def charge(run: int, part: int) -> str:
    return pay(run, part)


def model(request):
    values = {part["name"]: part["value"] for part in request.transcript[0].data["task"] if "name" in part}
    run, id = values["run"], os.urandom(8).hex()
    note("ask", run, [values.get("part"), len(request.transcript)], id)
    time.sleep(random.random() / 500)
    results = [message.text for message in request.transcript if message.role == "tool"]
    if not request.tools:
        reply = Reply(str(values["part"]))
    elif len(results) == 2:
        reply = Reply(", ".join(results))
    else:
        parts = (0, 1) if run % len(SHAPES) in (1, 2) else (len(results),)
        reply = tool_calls(*((request.tools[0].name, {"run": run, "part": part}) for part in parts))
    reply.response_id = id
    return reply


@infer
def one_part(run, part):
    return call(pay, run, int(ask("which part", {"run": run, "part": part}).run())).run()


@infer
def both_parts(run):
    return ", ".join(gather([one_part(run, part) for part in (0, 1)]).run())


def sitting(runs, run):
    shape = SHAPES[run % len(SHAPES)]
    intent = ask("settle", {"run": run}, [charge if shape == "idempotent" else pay])
    if shape == "gather":
        intent = both_parts(run)
    elif shape == "approvals":
        intent = intent.with_approval(lambda name, args: LATER)
    intent = intent.with_journal(runs, str(run))

    async def awaited():
        return await intent.with_parallel_tools()

    answer = asyncio.run(awaited()) if "awaited" in shape else intent.run()
    assert answer == f"paid {run}/0, paid {run}/1", answer


def work(store, states):
    random.seed()
    runs = journal(store)
    while todo := [run for run, state in enumerate(states[:]) if state == OPEN][: 3 * WORKERS]:
        run = random.choice(todo)
        try:
            try:
                sitting(runs, run)
                states[run] = FINISHED
            except Paused as paused:
                approvals = [each for each in paused.calls if each.reason == "approval"]
                for each in approvals:
                    runs.approve(each.key, each.id)
                states[run] = states[run] if approvals else INTERRUPTED
        except RunBusy:
            note("busy", run, None, None)
        except JournalError as error:  # The database is down, or another worker has decided first.
            assert isinstance(error, NotPending) or "cannot be used" in error.message, error
            time.sleep(0.05)


def kill_while_they_work(store, count, kills, witness, server):
    """Returns each run's state, and the number of kills."""
    processes = multiprocessing.get_context("fork")
    states = processes.Array("b", count, lock=False)

    def start():
        (worker := processes.Process(target=work, args=(store, states), daemon=True)).start()
        return worker

    workers, killed, lines, due = [start() for _ in range(WORKERS)], 0, 0, 0
    with witness.open("rb") as progress:
        while any(worker.is_alive() for worker in workers):
            assert not any(worker.exitcode for worker in workers), "a worker failed"
            lines += progress.read().count(b"\n")
            if server and states[:].count(OPEN) < count / 2:
                server.stop()
                server.start()
                server = None
            if lines > due:  # Kills are spread by progress, so a slow machine gets as many as a fast one.
                due += random.random() * 2 * count * LINES_IN_A_RUN / kills
                time.sleep(random.random() / 100)
                at = random.randrange(WORKERS)
                workers[at].kill()
                workers[at].join()
                assert workers[at].exitcode in (0, -9), "a worker failed"
                killed += workers[at].exitcode == -9
                workers[at] = start()
            time.sleep(0.001)
    assert server is None and not any(worker.exitcode for worker in workers)
    return states[:], killed


def noted(witness, kind):
    """The ids of the requests or of the payments, in order, by what they were for."""
    found = collections.defaultdict(list)
    for what, run, which, id in map(json.loads, witness.read_text().splitlines()):
        if what == kind:
            found[run, str(which)].append(id)
    return found


def check(runs, witness, finished):
    payments, requests = noted(witness, "pay"), noted(witness, "ask")
    for (run, _), keys in payments.items():
        assert len(keys) == 1 or (SHAPES[run % len(SHAPES)] == "idempotent" and len(set(keys)) == 1), (
            f"{run} paid twice"
        )
    assert len({keys[0] for keys in payments.values()}) == len(payments), "two calls had one key"
    assert all((run, part) in payments for run in finished for part in "01"), "a finished run has not paid"
    steps = [step for run in runs.store.runs() for step in runs.log(run.key).root.tree()]
    journalled = {reply["response_id"] for step in steps for reply in step.replies}
    assert journalled and not any(journalled.intersection(ids[:-1]) for ids in requests.values()), "asked again"
    return {"payments": len(payments), "replies": len(journalled), "requests": sum(map(len, requests.values()))}


def main(database, count, kills, folder):
    witness = folder / "witness.jsonl"
    witness.write_text("")
    os.environ["WITNESS"] = str(witness)
    configure(model=mock_provider(model))
    for run in range(len(SHAPES)):  # So that a new worker has nothing left to import.
        with contextlib.suppress(Paused):
            sitting(journal(folder / "warm-up.db"), run)
    witness.write_text("")
    with Postgres() if database == "postgres" else contextlib.nullcontext() as server:
        store = server.new_store() if server else folder / "runs.db"
        states, killed = kill_while_they_work(store, count, kills, witness, server)
        runs = journal(store)
        finished = [int(run.key) for run in runs.store.runs() if run.status == "finished"]
        waiting = runs.pending()
        assert OPEN not in states and {each.reason for each in waiting} <= {"interrupted"}
        assert sorted([*finished, *{int(each.key) for each in waiting}]) == list(range(count))
        check(runs, witness, finished)

        # A person now looks each interrupted payment up at the bank. Then every run must finish.
        payments = noted(witness, "pay")
        made = [each for each in waiting if (each.args["run"], str(each.args["part"])) in payments]
        for each in waiting:
            if each in made:
                runs.finish(each.key, each.id, "paid {run}/{part}".format(**each.args))
            else:
                runs.approve(each.key, each.id)
        for run in range(count):
            sitting(runs, run)
        counts = {"runs": count, "kills": killed, "finished unaided": len(finished), "interrupted calls": len(waiting)}
        counts |= {"of which had paid": len(made), "RunBusy": sum(map(len, noted(witness, "busy").values()))}
        print(json.dumps(counts | check(runs, witness, range(count))))


if __name__ == "__main__":
    random.seed(sys.argv[4])
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[5]))
