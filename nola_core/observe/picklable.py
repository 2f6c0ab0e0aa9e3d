"""Finding out whether a value survives pickling, and standing in for an error that does not."""

import contextvars
import pickle
import sys
from typing import Any

from nola_core.errors import NolaError

testing_receipt = contextvars.ContextVar("nola_testing_receipt", default=False)
"""Set while a receipt is test-pickled. A receipt and its error refer to each other, so this stops the recursion."""


def dumps(value: Any) -> bytes:
    """Pickle a value, and raise unless it also loads again."""
    try:
        data = pickle.dumps(value)
    except Exception:
        if "cloudpickle" not in sys.modules or testing_receipt.get():
            raise
        data = sys.modules["cloudpickle"].dumps(value)  # The types that Dask sent by value must go back that way.
    pickle.loads(data)
    return data


def pickle_fault(value: Any) -> str:
    """Why the value cannot be pickled and loaded again. Empty if it can."""
    try:
        dumps(value)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return ""


def picklable_value(value: Any) -> Any:
    """The value, or its type's name if it cannot be pickled."""
    return f"<{type(value).__name__}>" if pickle_fault(value) else value


def picklable_error(error: BaseException) -> BaseException:
    if not (fault := pickle_fault(error)):
        return error
    stand_in = stand_in_error(f"the error `{type(error).__name__}: {error}`", fault)
    stand_in.__notes__ = list(getattr(error, "__notes__", ()))
    return stand_in


def stand_in_error(what: str, fault: str) -> NolaError:
    return NolaError(
        "NOLA3035",
        f"{what} cannot be sent back from its worker",
        detail=fault,
        hint="return and raise only what pickles and loads again; an exception must pass its arguments to its base",
    )
