"""A scripted stand-in for a model, so that the example runs with no key. It knows only the README's two messages.

For a real one, write `model=providers.openai("gpt-6.2-sol")` below, or pass `--model` to `nola run`.
"""

import nola_providers as providers
from nola_core import Reply, Request, define_config


def scripted(request: Request) -> Reply | str:
    last = request.transcript[-1]
    if last.role != "tool":
        if "rear light" in last.text:
            return providers.tool_calls(("list_orders", {}))
        if "refund, please" in last.text:
            return providers.tool_calls(("refund", {"number": 1187, "amount": "24.50"}))
        return "I am only a script. Tell me about your rear light, or give me a real model."
    if last.name == "list_orders":
        return "I am sorry about the rear light from order 1187. Would you like your 24.50 euros back?"
    if last.outcome == "ok":
        return "Done: 24.50 euros are on their way back to you."
    return "I cannot make that refund myself. A colleague will be in touch."


config = define_config(model=providers.mock_provider(scripted))
