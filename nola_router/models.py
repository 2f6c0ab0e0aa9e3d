"""Which models a query may use. With a config, only its models are used, so a replayed test never goes live."""

import os
from typing import NamedTuple

from nola_core import Model, NolaError
from nola_core.config.settings import active_or_none

_KEY = "AI_GATEWAY_API_KEY"
_GATEWAY = "https://ai-gateway.vercel.sh"

NO_FALLBACK = f"there is no model to fill in the call: name one in a Nola config or as fallback_model, or set {_KEY}"
_GO_LIVE = """name a live model in the config, or on the command line:
    nola route --model openai:NAME ...    with OPENAI_API_KEY in .env
    nola route --model ollama:NAME ...    with a local model and no key"""


class Models(NamedTuple):
    """A str is a model's name in the config."""

    jev: Model | str | None = None
    fallback: Model | str | None = None


def is_nl_tools_configured() -> bool:
    """Whether AI_GATEWAY_API_KEY is set, which turns on Jev and a fallback model where there is no Nola config."""
    return bool(os.environ.get(_KEY, "").strip())


def reword_for_route(error: NolaError) -> NolaError:
    """A ledger's advice on a miss is to use `nola run`, which runs a program and cannot route a query."""
    if "nola run" in error.hint:
        error.diagnostic = error.diagnostic._replace(hint=_GO_LIVE)
    return error


def models_in_force() -> Models:
    if config := active_or_none():
        return Models("jev" if "jev" in config.models else None, "default")
    if not is_nl_tools_configured():
        return Models()
    from nola_providers import openai, typesafe

    return Models(
        typesafe("jev-latest", base_url=f"{_GATEWAY}/typesafe", api_key_env=_KEY),
        openai("google/gemini-3.8-flash", base_url=f"{_GATEWAY}/v1", api_key_env=_KEY),
    )
