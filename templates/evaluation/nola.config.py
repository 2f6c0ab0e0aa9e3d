"""Which model answers this project's asks.

While LIVE is False, answers come from the ledger, with no key and no network. It holds
only the asks that were recorded, so once you change an ask you need a real model:

    nola run --model ollama:llama3.2       local, no key; first: ollama pull llama3.2
    nola run --model openai:gpt-6.2-sol    with OPENAI_API_KEY=... in .env

To go live for good, set LIVE = True and name your model in live_model(), such as
providers.ollama("llama3.2"). The others are openai, anthropic, google, bedrock, vertex
and azure.

`nola record`, with or without --model, goes live and adds the answers to the ledger.
"""

import os

import nola_providers as providers
from nola_core import Model, define_config

LIVE = False
LEDGER = "nola.replay.jsonl"


def live_model() -> Model:
    return providers.openai("gpt-6.2-sol")


def choose_model() -> Model:
    if os.environ.get("NOLA_RECORD") == "1":
        return providers.record(live_model(), LEDGER)
    return live_model() if LIVE else providers.replay(LEDGER)


config = define_config(model=choose_model())
