"""Writes the scripted ledger of examples/ anew, for when an example's asks have changed.

python -m tests.support.example_answers
"""

import sys
import tempfile
from pathlib import Path

from nola_core.runs import run_id
from nola_providers import tool_calls
from tests.support.cli import NOLA, process

ROOT = Path(__file__).parents[2]
LEDGER = ROOT / "examples" / "nola.replay.jsonl"
CONFIG = """
import os

from nola_core import define_config
from nola_providers import mock_provider, record
from tests.support.example_answers import LEDGER, answer

os.environ["NOLA_RUN"] = os.environ["ONE_RUN"]  # Or the refund that is refused would replace the one that is approved.
model = record(mock_provider(answer), LEDGER)
config = define_config({"default": model, "bulk": model})
"""
LABELS = {
    "gears have": ("repair", "positive"),
    "Ninety": ("price", "negative"),
    "Promised": ("waiting time", "negative"),
    "Zoë": ("staff", "positive"),
    "true again": ("repair", "mixed"),
    "Cheaper": ("price", "positive"),
    "coffee": ("other", "positive"),
}
TEAMS = {
    "billing": ("charged", "invoice for", "promised", "my bill"),
    "delivery": ("My parcel", "tracking", "helmet", "courier", "was delivered"),  # The last is wrong, to show a miss.
    "repair": ("",),
}


def answer(request):
    prompt, last = request.prompt, request.transcript[-1]
    if request.tools:
        return support(request, last)
    if "labels for" in prompt:
        return next({"topic": topic, "sentiment": mood} for words, (topic, mood) in LABELS.items() if words in prompt)
    if "You sort" in prompt:
        return next(team for team, phrases in TEAMS.items() if any(words in prompt for words in phrases))
    if request.schema:
        return {"fault": "the front brake lever reaches the bar", "urgency": "unsafe to ride"}
    return "Please do not ride it for now. Wheel it in today, and we will look at the brake while you wait."


def support(request, last):
    turn = len(request.transcript)
    if turn == 1:
        return tool_calls(("list_orders", {}))
    if turn == 3:
        return "I am sorry about the rear light from order 1187. Would you like your 24.50 euros back?"
    if turn == 5:
        return tool_calls(("refund", {"number": 1187, "amount": "24.50"}))
    if last.text.startswith("refunded"):
        return "Done: 24.50 euros are on their way back to you."
    return "I cannot make that refund myself. A colleague will be in touch."


if __name__ == "__main__":
    LEDGER.unlink(missing_ok=True)
    runs = [("support_agent", "y"), ("support_agent", "n"), ("labelling", ""), ("web_app", "")]
    commands = [([*NOLA, "run", ROOT / "examples" / name], typed) for name, typed in runs]
    commands.append(([sys.executable, "-m", "pytest", "-qs", ROOT / "examples" / "evaluation"], ""))
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "nola.config.py")
        config.write_text(CONFIG, encoding="utf-8")
        env = {"NOLA_CONFIG": str(config), "PYTHONPATH": str(ROOT), "ONE_RUN": run_id()}
        for command, typed in commands:
            code, out, err = process(*command, cwd=folder, env=env, input=typed)
            print(out)
            if code:
                sys.exit(err)
