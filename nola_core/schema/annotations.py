"""Reading signatures and annotations on every version of Python."""

import inspect
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, get_type_hints


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Use this in place of `inspect.signature`.

    From Python 3.14 on, an annotation may name a type that is imported only under TYPE_CHECKING, with no quotes.
    `inspect.signature` then raises NameError, while this gives a `ForwardRef`.
    """
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)


def evaluated(annotation: Any, namespace: dict[str, Any]) -> Any:
    """The type that one annotation means among these globals. Raises whatever evaluating it raises."""
    holder = SimpleNamespace(__annotations__={"it": annotation})
    # With locals of its own, `typing` does not reuse what the same words meant in another module.
    return get_type_hints(holder, namespace, {}, include_extras=True)["it"]
