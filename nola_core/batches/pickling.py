"""Sending a chunk's outcomes and receipts from a worker to its caller.

What will not pickle, or will not load again, costs only its own row: an executor that met it would lose the whole
chunk, and a process pool would break. Errors keep their causes, which pickle drops, and say where they were raised.
"""

from __future__ import annotations

import pickle
import traceback
from typing import TypeAlias

from nola_core.concurrency.jobs import Done
from nola_core.errors import hide_our_frames
from nola_core.observe.picklable import dumps, picklable_error, pickle_fault, stand_in_error
from nola_core.observe.receipts import Receipt

Parcel: TypeAlias = bytes | tuple[list[Done], list[Receipt]]


def pack(outcomes: list[Done], receipts: list[Receipt]) -> bytes:
    rows = [(done.key, done.value, _chain(done.error)) for done in outcomes]
    try:
        return dumps((rows, receipts))
    except Exception:
        pass
    held = [getattr(error, "receipt", None) for *_, errors in rows for error in errors]
    for receipt in {*receipts, *(each for each in held if isinstance(each, Receipt))}:
        if pickle_fault(receipt):
            receipt.replace_unpicklable()
    for number, (key, value, errors) in enumerate(rows):
        if fault := pickle_fault(value):
            rows[number] = key, None, [stand_in_error(f"the result, a {type(value).__name__},", fault)]
        errors[:] = map(picklable_error, errors)
    return dumps((rows, receipts))


def unpack(parcel: Parcel) -> tuple[list[Done], list[Receipt]]:
    if not isinstance(parcel, bytes):
        return parcel
    rows, receipts = pickle.loads(parcel)
    for *_, errors in rows:
        for error, cause in zip(errors, errors[1:], strict=False):  # noqa: RUF007
            error.__cause__ = cause
    return [Done(key, value, errors[0] if errors else None) for key, value, errors in rows], receipts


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
