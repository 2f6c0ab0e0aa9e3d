"""The methods of an intent, as the checker knows them by name."""

COPYING_METHODS = ("aside", "detached")
"""Those that give a changed copy, besides each `with_...`."""


def is_intent_method(name: str) -> bool:
    """Does an intent's method of this name give a changed copy of it?"""
    return name.startswith("with_") or name in COPYING_METHODS
