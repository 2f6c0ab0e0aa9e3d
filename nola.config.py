"""Which model answers the asks in examples/.

While LIVE is False, answers come from the ledger, with no key and no network. It holds only the asks that were
recorded, so for any other you need a real model:

    nola run --model ollama:llama3.2 examples/web_app       local, no key
    nola run --model openai:gpt-6.2-sol examples/web_app    with OPENAI_API_KEY=... in .env

To go live for good, set LIVE = True and name your model in live_model().
NOLA_RECORD=1, which `nola record` sets, goes live and adds the answers to the ledger.
"""

import os

import nola_providers as providers
from nola_core import Model, define_config

LIVE = False
LEDGER = "examples/nola.replay.jsonl"


def live_model() -> Model:
    return providers.openai("gpt-6.2-sol")


def choose_models() -> dict[str, Model]:
    if os.environ.get("NOLA_RECORD") == "1":
        recorder = providers.record(live_model(), LEDGER)
        return {"default": recorder, "bulk": recorder}
    if LIVE:
        # Bulk work keeps each answer, so that a job that is run again goes on where it stopped.
        return {"default": live_model(), "bulk": providers.cached(live_model(), ".nola/answers.jsonl")}
    return {"default": providers.replay(LEDGER), "bulk": providers.replay(LEDGER)}


config = define_config(model=choose_models())
