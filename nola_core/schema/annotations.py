"""Reading a signature on every version of Python."""

import inspect
import sys
from collections.abc import Callable
from typing import Any


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Use this in place of `inspect.signature`.

    From Python 3.14 on, an annotation may name a type that is imported only under TYPE_CHECKING, with no quotes.
    `inspect.signature` then raises NameError, while this gives a `ForwardRef`.
    """
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)
