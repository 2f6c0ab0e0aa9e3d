"""Worked examples, shown to the model as earlier turns in the ask's own form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from nola_core import jsontext
from nola_core.engine.ask_run import AskRun
from nola_core.engine.prompt import Part, Prompt
from nola_core.engine.scopes import Scope
from nola_core.errors import NolaError
from nola_core.options import is_count, require
from nola_core.ranking import Index, top
from nola_core.redaction import mask_keys
from nola_core.schema.answers import Answer
from nola_core.schema.memo import Cache
from nola_core.schema.problems import Invalid
from nola_core.schema.serialize import show
from nola_core.values.messages import AssistantMessage, Message

_LONGEST_LABEL = 80
_CANDIDATES = 30
_VOTES = 3
_KINDS_OF_ASK = 16


class Examples:
    """Pairs of `(values, answer)`. With `nearest=n`, each ask is shown only n that are like its own values.

    Make it once and share it, since it indexes its pairs and checks their answers only once.
    """

    def __init__(self, pairs: Iterable[tuple[Any, Any]], nearest: int | None = None) -> None:
        wanted = "a list of (values, answer) pairs"
        require(isinstance(pairs, Iterable) and not isinstance(pairs, str | Mapping), "examples", wanted)
        self._pairs = list(pairs)
        require(all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in self._pairs), "examples", wanted)
        require(nearest is None or is_count(nearest, 1), "nearest", "a whole number, 1 or more")
        self._nearest = nearest
        self._prepared: Cache[_Prepared] = Cache(_KINDS_OF_ASK)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_prepared": Cache(_KINDS_OF_ASK)}

    def turns(self, prompt: Prompt, parts: Sequence[Part], answer: Answer, run: AskRun) -> list[Message]:
        """The examples for one ask. The best comes last, nearest to the ask itself."""
        in_task = [str(name) for part in parts if isinstance(part, Mapping) for name in part]
        # An ask with no value of its own works on those of its infer function.
        own = in_task or [name for name, scope in _bound_in(prompt).items() if scope[0] == "function"]
        prepared = self._prepared.get(
            (answer, *own, "", *prompt.values),
            lambda: _Prepared(self._pairs, own, list(prompt.values), answer, self._nearest),
        )
        turns: list[Message] = []
        for number in prepared.pick(prompt.values, run.context.evaluating):
            values = prepared.values[number]
            example = Prompt(_scopes(prompt, values, in_task), _parts(parts, values), None, run.config.send_secrets)
            reply = mask_keys(prepared.answers[number], run.config.send_secrets)
            turns += [example.message, AssistantMessage(reply, native={"example": True})]
        return turns


class _Prepared:
    """The pairs as one kind of ask reads them."""

    def __init__(
        self, pairs: list[tuple[Any, Any]], own: list[str], names: list[str], answer: Answer, nearest: int | None
    ) -> None:
        self.values = [_named(given, own, names, number) for number, (given, _) in enumerate(pairs, 1)]
        self.answers = [_written(answer, pair[1], self.values[at], at + 1) for at, pair in enumerate(pairs)]
        self._nearest = nearest
        self._names = list(dict.fromkeys(name for values in self.values for name in values))
        data = list(map(_data, self.values))
        # A label such as "pin_blocked" often has the very words of a case. A long answer would drown the values.
        labels = [text if len(text) <= _LONGEST_LABEL else "" for text in self.answers]
        texts = (" ".join([*_words(each), label]) for each, label in zip(data, labels, strict=True))
        self._index = Index(list(texts)) if nearest else None
        self._same: dict[tuple[str, ...], dict[str, set[int]]] = {}
        for number, each in enumerate(data):
            self._same.setdefault(tuple(each), {}).setdefault(jsontext.dumps(each), set()).add(number)

    def pick(self, values: Mapping[str, Any], leave_out_equal: bool) -> list[int]:
        data = _data({name: values[name] for name in self._names})
        equal: set[int] = set()
        for names, by_text in self._same.items() if leave_out_equal else ():
            equal |= by_text.get(jsontext.dumps({name: data[name] for name in names}), set())
        if self._index is None or self._nearest is None:
            return [number for number in range(len(self.values)) if number not in equal]
        scores = self._index.scores(" ".join(_words(data)))
        alike = [number for number in top(scores, self._nearest + _CANDIDATES + len(equal)) if number not in equal]
        # One near example may be a fluke. So half of the places go to those whose answer other near ones share, and the
        # rest by likeness alone, which keeps other likely answers in view.
        votes: dict[str, list[float]] = {}
        for number in alike:
            votes.setdefault(self.answers[number], []).append(scores[number])
        backed = sorted(alike, key=lambda n: -(scores[n] and scores[n] + sum(votes[self.answers[n]][:_VOTES])))
        return list(dict.fromkeys([*backed[: (self._nearest + 1) // 2], *alike]))[: self._nearest][::-1]


def _named(given: Any, own: list[str], names: list[str], number: int) -> dict[str, Any]:
    if isinstance(given, Mapping) and given and all(name in names for name in given):
        return dict(given)
    if len(own) == 1 and not (isinstance(given, Mapping) and own[0] in given):
        return {own[0]: given}
    raise NolaError(
        "NOLA3035",
        f"example {number} does not name its values as the ask does",
        hint=f"give a mapping with these names: {', '.join(own or names)}" if names else "give the ask a value",
    )


def _written(answer: Answer, result: Any, values: Mapping[str, Any], number: int) -> str:
    try:
        return answer.write(result, values)
    except Invalid as invalid:
        message = f"the answer of example {number} does not fit the ask's type"
        raise NolaError("NOLA3035", message, detail=str(invalid), hint="correct that example") from None
    except KeyError as missing:  # From a validator's `info.context[name]`.
        message = f"a validator needs the value {missing}, which example {number} leaves out"
        raise NolaError("NOLA3035", message, hint="give the example a mapping with that value too") from missing


def _bound_in(prompt: Prompt) -> dict[str, tuple[str, str, int]]:
    """The scope of each named value in the ask's context."""
    return {part["name"]: each.scope for each in prompt.context for part in each.parts if isinstance(part, dict)}


def _scopes(prompt: Prompt, values: Mapping[str, Any], in_task: list[str]) -> Iterable[Scope]:
    """An example's values that the ask has in its context, and nothing else of that context."""
    scopes: dict[tuple[str, str, int], Scope] = {}
    for name, key in _bound_in(prompt).items():
        if name in values and name not in in_task:
            scopes.setdefault(key, Scope(*key[:2])).add({name: values[name]})
    return scopes.values()


def _parts(parts: Sequence[Part], values: Mapping[str, Any]) -> list[Part]:
    """The ask's words around an example's values. Tools are left out, as the example calls none."""
    return [
        part if isinstance(part, str) else {name: values[name] for name in part if name in values}
        for part in parts
        if not isinstance(part, list)
    ]


def _data(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: show(values[name], name).data for name in sorted(values)}


def _words(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _words(item)
    elif data is not None:
        yield str(data)
