"""The list of runs, and one run with what to type next. All text from the store goes through the console's `safe`."""

import shlex
import time
from collections import Counter

from nola_cli.console.layout import describe
from nola_cli.console.screen import Line, Screen, clip, safe, wrap
from nola_cli.console.view import View
from nola_cli.output import count, short_path
from nola_cli.runs.records import arguments, records_of
from nola_core.durable.journalling import why_it_waits
from nola_core.durable.log import Step
from nola_core.errors import JournalError
from nola_core.preview import preview_fields
from nola_providers.journals.runs import Journal
from nola_providers.journals.store import ENDED, RunRow

_ENDED_LISTED = 20
_LONGEST = 2000
_STYLES = {"finished": "green", "paused": "yellow", "interrupted": "yellow", "failed": "red", "running": "cyan"}
_NEXT = {
    "finished": "",
    "abandoned": "Its key stays used until it is pruned.",
    "running": "A thread or process is running it now.",
}


def list_runs(runs: Journal, every: bool) -> None:
    screen, rows = Screen(), runs.store.runs()
    if not rows:
        print("The journal has no runs.")
        return
    ended = [run.key for run in rows if run.status in ENDED]
    left_out = set() if every else set(ended[:-_ENDED_LISTED])
    lines: list[Line] = [[(f"{'STARTED':<18}{'STATUS':<13}KEY", "dim")]]
    for run in rows:
        if run.key in left_out:
            continue
        line = [(f"{_when(run.started)}  ", "dim"), (f"{safe(run.status):<13}", _STYLES.get(run.status, "dim"))]
        lines.append([*line, (safe(run.key), "bold")])  # Never cut, as it is there to be copied.
        notes = [_tags(run)] if run.tags else []
        try:
            idle = [] if run.status in (*ENDED, "running") else ["no call waits: run its intent again"]
            notes += [_waiting_call(step) for step in runs.waiting_steps(run)] or idle
        except JournalError as error:  # One damaged run must not hide the others.
            notes.append(error.message)
        lines += [clip([(" " * 31 + safe(note), "dim")], screen.width) for note in notes]
    tally = ", ".join(f"{number:,} {safe(status)}" for status, number in Counter(run.status for run in rows).items())
    more = f" --all lists the {len(left_out):,} older ones that have ended." if left_out else ""
    lines += [[], *wrap([(f"{count(len(rows), 'run')}: {tally}.{more}", "")], screen.width)]
    screen.print(lines)
    screen.flush()


def _waiting_call(step: Step) -> str:
    return f"{'interrupted' if step.has_begun else 'to approve'}: {step.opening['name']}({arguments(step)})"


def show_run(runs: Journal, key: str, verbose: bool) -> None:
    run, view = runs.store.run(key), View(Screen(), verbose)
    screen, log = view.screen, runs.log(key)
    heading = [(f"run {safe(key)}", "bold"), (f" · started {_when(run.started)}", "dim")]
    screen.print(wrap(heading, screen.width) + (wrap([(safe(_tags(run)), "dim")], screen.width) if run.tags else []))
    screen.print([[]])
    for record in records_of(log.root, run.status == "running"):
        view.record(record)
    tally, waiting = view.root.tally, runs.waiting_steps(run)
    facts = [
        run.status,
        count(tally.asks, "ask"),
        count(tally.calls, "call"),
        *describe(tally, run.updated - run.started),
    ]
    screen.print([[], *view.layout.facts([], [("  ", "")], facts, f"bold {_STYLES.get(run.status, '')}".strip())])
    for step in waiting:
        screen.print([[], *_decision(runs, key, step, screen.width)])
    go_on = f"{'Then run' if waiting else 'Run'} the intent again, with the same key, to go on."
    if words := _NEXT.get(run.status, go_on):
        screen.print([[], *wrap([(words, "")], screen.width)])
    screen.flush()


def _decision(runs: Journal, key: str, step: Step, width: int) -> list[Line]:
    """A call that waits, with its arguments whole, and the commands that decide on it. A command is never wrapped."""
    call = [(safe(step.opening["name"]), "bold blue"), (safe(f"({arguments(step)}) {why_it_waits(step)}."), "")]
    name = runs.store.name
    store = "STORE" if "://" in name else shlex.quote(short_path(name))  # A URL may need its password.
    target = f"{'-- ' if key.startswith('-') else ''}{shlex.quote(key)} {step.decision_id}"
    if step.has_begun:
        choices = [("If it had its effect:", f"finish {target} JSON"), ("To run it again:", f"approve {target}")]
        choices.append(("To go on without it:", f"deny {target}"))
    else:
        choices = [("", f"approve {target}"), ("", f"deny {target}")]
    lines = wrap(call, width)
    for label, words in choices:
        lines += [[(f"  {label}", "dim")]] if label else []
        lines.append([(safe(f"    nola runs {store} {words}"), "cyan")])
    return lines


def _tags(run: RunRow) -> str:
    return f"tags: {preview_fields(run.tags.items(), _LONGEST)}"


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
