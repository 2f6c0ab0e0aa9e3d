"""Saying how a step differs from the one that the journal holds in its place."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from nola_core.errors import RunChanged
from nola_core.preview import preview_fields

_DIFFERENCES_SHOWN = 5
_LONGEST = 200
_NOTHING = "(nothing)"


def run_changed(key: str, then: Any, now: Any, note: str = "") -> RunChanged:
    """`then` is the content of the journal's step and `now` that of the program's. Either may be None."""
    if then is not None and now is not None and then.get("call") == now.get("call"):
        differences = list(itertools.islice(_differences("step", then, now), _DIFFERENCES_SHOWN))
    else:
        differences = [("step", summary(then), summary(now))]
    lines = [
        f"{label} {preview_fields([(name, value)], _LONGEST)}"
        for name, *values in differences
        for label, value in zip(("journal:", "now:    "), _around_the_change(*values), strict=True)
    ]
    return RunChanged(
        f"the run {key!r} has changed since it was journalled, so this step did not run",
        detail="\n".join([*lines, note]).rstrip(),
        hint="give a new request a new key. Read a clock or a random value through call(...), or list it in volatile=. "
        "If the run cannot go on, end it with runs.abandon(key)",
    )


def _differences(name: str, then: Any, now: Any) -> Iterator[tuple[str, Any, Any]]:
    if then == now:
        return
    if isinstance(then, dict) and isinstance(now, dict):
        is_value = "value" in then and "name" in then and then["name"] == now.get("name")
        for key in {**then, **now}:
            label = str(then["name"]) if is_value else name if key in ("$", "v") else key
            yield from _differences(label, then.get(key, _NOTHING), now.get(key, _NOTHING))
    elif isinstance(then, list) and isinstance(now, list):
        for pair in itertools.zip_longest(then, now, fillvalue=_NOTHING):
            yield from _differences(name, *pair)
    else:
        yield name, then, now


def summary(content: Any) -> str:
    if content is None:
        return "the end of the run"
    if "call" in content and "task" not in content:
        return f"a call of {content['call']}"
    words = " … ".join(part for part in content.get("task", ()) if isinstance(part, str))
    return f"an ask for {words}" if "task" in content else "the start of a conversation"


def _around_the_change(then: Any, now: Any) -> tuple[Any, Any]:
    """Two long texts, from shortly before the first character in which they differ."""
    if not (isinstance(then, str) and isinstance(now, str)):
        return then, now
    same = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(then, now, strict=False)))
    start = same - _LONGEST // 4
    return (f"…{then[start:]}", f"…{now[start:]}") if same > _LONGEST // 2 else (then, now)
