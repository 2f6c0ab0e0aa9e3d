"""The reasoning that some models write before their answer, between `<think>` tags."""

import re

OPEN, CLOSE = "<think>", "</think>"
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


def without_reasoning(text: str) -> str:
    """The reply less the reasoning that opens it. Nothing is left if that has not ended."""
    if "think>" not in text:
        return text
    before, closed, after = text.partition(CLOSE)
    if before.lstrip().startswith(OPEN):
        return after.lstrip()
    # Some hosts' templates open the block themselves, so that the reply has only its end.
    return after.lstrip() if closed and OPEN not in before and not _is_quoted(before, after) else text


def _is_quoted(before: str, after: str) -> bool:
    """Whether a closing tag is something that the reply speaks of: in a code block, a string or a sentence."""
    line = before.rpartition("\n")[2]
    if before.count("```") % 2:
        return True
    if not line.strip() or after.startswith(("\n", "\r\n")):
        return False
    return line[-1] in " `'" or '"' in _STRING.sub("", line)
