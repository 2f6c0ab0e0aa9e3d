"""Ordinary functions. The model learns each from its signature and docstring."""

from pathlib import Path

from nola_core import Retry

NOTES = Path(__file__).parent / "notes"


def search_notes(words: str) -> list[str]:
    """Find the notes that mention any of some words. Gives their names, best first.

    Args:
        words: A few words to look for, with spaces between them.
    """
    wanted = words.lower().split()
    hits = {
        name: sum(word in text.lower() for word in wanted)
        for name, text in _notes().items()
    }
    found = [name for name in hits if hits[name]]
    return sorted(found, key=lambda name: -hits[name])[:5]


def read_note(name: str) -> str:
    """Read one note in full.

    Args:
        name: The note's name, as search_notes gave it.
    """
    # The model chose this name, so it is looked up and never used as a path.
    notes = _notes()
    if name not in notes:
        raise Retry(f"There is no note named {name}. Use search_notes to find one.")
    return notes[name]


def _notes() -> dict[str, str]:
    return {
        path.relative_to(NOTES).as_posix(): path.read_text(encoding="utf-8-sig")
        for path in sorted(NOTES.rglob("*.md"))
    }
