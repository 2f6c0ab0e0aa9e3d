"""A query's result, for a person and as JSON."""

import json
import sys
from typing import Any

from nola_core import jsontext

_BAR = 20


def json_report(result: dict[str, Any]) -> str:
    """Control characters are escaped, and so is all but ASCII where the output is not UTF-8, as in a Windows pipe."""
    is_utf8 = (sys.stdout.encoding or "").lower() == "utf-8"
    return "".join(
        char if char.isprintable() and (is_utf8 or char.isascii()) else json.dumps(char)[1:-1]
        for char in jsontext.dumps(result)
    )


def text_report(result: dict[str, Any]) -> str:
    lines = []
    if ranked := result["ranked"]:
        width = max(len(tool["name"]) for tool in ranked)
        lines.append(f"Shortlist, ranked by {result['ranked_by']}:")
        for tool in ranked:
            lines.append(f"  {tool['name']:{width}}  {tool['score']:.2f}  {'#' * round(tool['score'] * _BAR)}".rstrip())
        lines.append("")
    if result["calls"]:
        lines.append(f"Filled by {result['filled_by']}:")
    for call in result["calls"]:
        arguments = ", ".join(f"{name}={jsontext.dumps(value)}" for name, value in call["args"].items())
        if call["error"]:
            outcome = f"error: {call['error']}"
        else:
            outcome = f"-> {jsontext.dumps(call['result'])}" if call["ran"] else "not run; --execute runs it"
        lines += [f"  {call['name']}({arguments})", f"    {outcome}"]
    if result["message"]:
        if result["message_by"] == "model":
            lines.append(("" if result["calls"] else "No call was made. ") + f"The model said: {result['message']}")
        else:
            lines.append(result["message"] if result["calls"] else f"No call was made: {result['message']}")
    lines += [f"note: {result[key]}" for key in ("jev_error", "embed_error", "needle_error") if result[key]]
    lines += [f"note: rejected {rejected}" for rejected in result["rejected"]]
    return "\n".join(lines)
