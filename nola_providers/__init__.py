"""Everything that is a model or wraps one. Each name loads on first use, so a replayed run never imports httpx."""

from typing import TYPE_CHECKING

from nola_core import lazy_exports

if TYPE_CHECKING:
    from nola_core.models.prices import Price as Price
    from nola_providers.journals.runs import journal as journal
    from nola_providers.ledger.caching import cached as cached
    from nola_providers.ledger.recording import record as record
    from nola_providers.ledger.replaying import replay as replay
    from nola_providers.mcp_tools import mcp as mcp
    from nola_providers.mock import mock_provider as mock_provider
    from nola_providers.mock import raw_text as raw_text
    from nola_providers.mock import tool_calls as tool_calls
    from nola_providers.pacing import rate_limit as rate_limit
    from nola_providers.retry import constant as constant
    from nola_providers.retry import exponential as exponential
    from nola_providers.retry import with_retry as with_retry
    from nola_providers.routing import fallback as fallback
    from nola_providers.routing import round_robin as round_robin
    from nola_providers.vendors import anthropic as anthropic
    from nola_providers.vendors import azure as azure
    from nola_providers.vendors import bedrock as bedrock
    from nola_providers.vendors import google as google
    from nola_providers.vendors import ollama as ollama
    from nola_providers.vendors import openai as openai
    from nola_providers.vendors import typesafe as typesafe
    from nola_providers.vendors import vertex as vertex
else:
    __getattr__ = lazy_exports(
        globals(),
        {
            "journals.runs": "journal",
            "ledger.caching": "cached",
            "ledger.recording": "record",
            "ledger.replaying": "replay",
            "mcp_tools": "mcp",
            "mock": "mock_provider raw_text tool_calls",
            "pacing": "rate_limit",
            "retry": "constant exponential with_retry",
            "routing": "fallback round_robin",
            "vendors": "Price anthropic azure bedrock google ollama openai typesafe vertex",
        },
    )
