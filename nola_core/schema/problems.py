"""What is wrong with a model's answer or arguments, in words that go back to it."""

from collections.abc import Iterable

from nola_core import jsontext

MAX_PROBLEMS = 100
_LONGEST = 1000


class Invalid(Exception):
    """Each of `problems` reads "path: what is wrong"."""

    expects_call = False
    """Whether the correction may be a tool call, so that the tools must stay on offer."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        return "; ".join(self.problems)


class NotJSON(Invalid):
    """The text could not be parsed, so no validator has run."""


class WrittenCall(Invalid):
    """The reply is a tool call written as text."""

    expects_call = True


def invalid(found: Iterable[tuple[Iterable[str | int], str]]) -> Invalid:
    """Word each (path, message) pair."""
    return Invalid(list(dict.fromkeys(_problem(path, message) for path, message in found)))


def _problem(path: Iterable[str | int], message: str) -> str:
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
    return jsontext.encodable(f"{place[:_LONGEST] or '(root)'}: {message[:_LONGEST]}")
