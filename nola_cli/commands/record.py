import atexit
import contextlib
import os
import sys

import typer

from nola_cli.output import count, print_error, short_path
from nola_cli.parameters import PASS_THROUGH, ModelOption, ModuleOption, ProgramWords, program_of
from nola_cli.running.program import run
from nola_core import runs
from nola_core.config import settings
from nola_core.diagnostic import printable
from nola_core.errors import NolaError
from nola_providers.ledger.reading import read
from nola_providers.ledger.recording import LEDGERS

CONTEXT_SETTINGS = PASS_THROUGH

_NO_RECORDER = """Nothing was recorded, as no model was wrapped in record(...).
help: under NOLA_RECORD=1 the config's model must be record(live_model, "nola.replay.jsonl");
      or name a model here, as in `nola record --model ollama:llama3.2`"""
_CAUTION = "A ledger holds your prompts, values and tool results. Read it before you commit it: nola ledger show"


def command(
    context: typer.Context, words: ProgramWords = None, module: ModuleOption = False, model: ModelOption = None
) -> None:
    """Run with NOLA_RECORD=1, then say what was recorded. Options go before ENTRY.

    With --model, that model answers, and its replies go to the config's ledger.
    """
    program = program_of(context, words or [], module)
    os.environ["NOLA_RECORD"] = "1"
    # The first exit handler runs last, after the program's threads and its own handlers.
    atexit.register(_summarize, runs.new_run(), os.getpid())
    raise typer.Exit(run(program, model))


def _summarize(since: str, pid: int) -> None:
    if os.getpid() != pid:  # A forked child inherits the handler.
        return
    if not LEDGERS:
        # Perhaps only children asked. If the config is broken, whoever needed it has said so.
        with contextlib.suppress(NolaError):
            settings.active_or_none()
    try:
        lines = _added(since)
    except NolaError as error:
        print_error(error)
        return
    ending = _CAUTION if lines else "Nothing was recorded, as no model answered." if LEDGERS else _NO_RECORDER
    print(printable("\n".join(["", *lines, ending])), file=sys.stderr)


def _added(since: str) -> list[str]:
    lines = []
    for path in sorted(filter(os.path.isfile, LEDGERS)):
        # `configure` starts a new run, and run ids sort by time.
        new = [(recording, entries) for recording, entries in read(path, lambda _: None) if recording.run >= since]
        if not new:
            continue
        asks = {(recording.run, recording.ask) for recording, _ in new}
        finished = {(recording.run, recording.ask) for recording, _ in new if recording.finished}
        models = [entry["model"] for _, entries in new for entry in entries]
        replies = f"{count(len(models), 'reply', 'replies')} from {', '.join(dict.fromkeys(models))}"
        lines.append(f"Recorded {count(len(asks), 'ask')} in {short_path(path)} ({replies}).")
        if asks - finished:
            lines.append(f"{count(len(asks - finished), 'ask')} did not finish, and replaced no earlier recording.")
    return lines
