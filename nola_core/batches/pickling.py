"""Sending a chunk's outcomes and receipts from a worker to its caller.

What will not pickle, or will not load again, costs only its own row: an executor that met it would lose the whole
chunk, and a process pool would break. Errors keep their causes, which pickle drops, and say where they were raised.
"""

from __future__ import annotations

import contextvars
import copy
import dataclasses
import pickle
import sys
import traceback
from typing import Any, TypeAlias

from nola_core.concurrency.io import Done
from nola_core.errors import NolaError, hide_our_frames
from nola_core.observe.receipts import Receipt

Parcel: TypeAlias = bytes | tuple[list[Done], list[Receipt]]

_on_trial = contextvars.ContextVar("nola_pickle_trial", default=False)


def pack(outcomes: list[Done], receipts: list[Receipt]) -> bytes:
    rows = [(done.key, done.value, _chain(done.error)) for done in outcomes]
    try:
        return _dumps((rows, receipts))
    except Exception:
        pass
    held = [getattr(error, "receipt", None) for *_, errors in rows for error in errors]
    for receipt in {*receipts, *(each for each in held if isinstance(each, Receipt))}:
        if _fault(receipt):
            _mend(receipt)
    for number, (key, value, errors) in enumerate(rows):
        if fault := _fault(value):
            rows[number] = key, None, [_stand_in(f"the result, a {type(value).__name__},", fault)]
        errors[:] = map(_sendable, errors)
    return _dumps((rows, receipts))


def unpack(parcel: Parcel) -> tuple[list[Done], list[Receipt]]:
    if not isinstance(parcel, bytes):
        return parcel
    rows, receipts = pickle.loads(parcel)
    for *_, errors in rows:
        for error, cause in zip(errors, errors[1:], strict=False):  # noqa: RUF007
            error.__cause__ = cause
    return [Done(key, value, errors[0] if errors else None) for key, value, errors in rows], receipts


def picklable(receipt: Receipt) -> Receipt | None:
    """An error's receipt, or else a copy that pickles, so that a connection among its arguments costs only itself."""
    if _on_trial.get():  # The receipt leads back to its error.
        return None
    token = _on_trial.set(True)
    try:
        if _fault(receipt):
            turns = [turn._replace(calls=list(map(copy.copy, turn.calls))) for turn in receipt.turns]
            _mend(receipt := dataclasses.replace(receipt, turns=turns))
        return receipt
    finally:
        _on_trial.reset(token)


def _dumps(value: Any) -> bytes:
    try:
        data = pickle.dumps(value)
    except Exception:
        if "cloudpickle" not in sys.modules or _on_trial.get():
            raise
        data = sys.modules["cloudpickle"].dumps(value)  # The types that Dask sent by value must go back that way.
    pickle.loads(data)
    return data


def _fault(value: Any) -> str:
    try:
        _dumps(value)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return ""


def _chain(error: BaseException | None) -> list[BaseException]:
    """The error and its causes."""
    errors: list[BaseException] = []
    if error is not None:
        hide_our_frames(error)
    while error is not None and not any(error is seen for seen in errors):
        if error.__traceback__ is not None:
            note = "Raised in a worker:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip()
            vars(error).setdefault("__notes__", []).append(note)  # `add_note` fails on a frozen dataclass.
        errors.append(error)
        error = error.__cause__
    return errors


def _sendable(error: BaseException) -> BaseException:
    if not (fault := _fault(error)):
        return error
    stand_in = _stand_in(f"the error `{type(error).__name__}: {error}`", fault)
    stand_in.__notes__ = list(getattr(error, "__notes__", ()))
    return stand_in


def _stand_in(what: str, fault: str) -> NolaError:
    return NolaError(
        "NOLA3035",
        f"{what} cannot be sent back from its worker",
        detail=fault,
        hint="return and raise only what pickles and loads again; an exception must pass its arguments to its base",
    )


def _mend(receipt: Receipt) -> None:
    """Put a type's name in place of each thing in it that cannot be sent."""

    def sendable(value: Any) -> Any:
        return f"<{type(value).__name__}>" if _fault(value) else value

    receipt.value = sendable(receipt.value)
    for call in (call for turn in receipt.turns for call in turn.calls):
        call.args, call.result = {name: sendable(arg) for name, arg in call.args.items()}, sendable(call.result)
    error, receipt.error = receipt.error, None  # It may hold this receipt.
    receipt.error = None if error is None else _sendable(error)
