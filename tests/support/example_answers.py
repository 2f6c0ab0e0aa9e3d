"""Writes the scripted ledger of examples/ anew, for when an example's asks have changed.

python -m tests.support.example_answers
"""

import sys
import tempfile
from pathlib import Path

from tests.support.cli import NOLA, process

ROOT = Path(__file__).parents[2]
LEDGER = ROOT / "examples" / "nola.replay.jsonl"
CONFIG = """
from nola_core import define_config
from nola_providers import mock_provider, record
from tests.support.example_answers import LEDGER, answer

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


def answer(request):
    prompt = request.prompt
    if "labels for" in prompt:
        return next({"topic": topic, "sentiment": mood} for words, (topic, mood) in LABELS.items() if words in prompt)
    if request.schema:
        return {"fault": "the front brake lever reaches the bar", "urgency": "unsafe to ride"}
    return "Please do not ride it for now. Wheel it in today, and we will look at the brake while you wait."


if __name__ == "__main__":
    LEDGER.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "nola.config.py")
        config.write_text(CONFIG, encoding="utf-8")
        env = {"NOLA_CONFIG": str(config), "PYTHONPATH": str(ROOT)}
        for name in ("labelling", "web_app"):
            code, out, err = process(*NOLA, "run", ROOT / "examples" / name, cwd=folder, env=env)
            print(out)
            if code:
                sys.exit(err)
