"""Rewriting a ledger without the recordings that nothing could pick."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from nola_cli.files import file_error, write_atomically
from nola_cli.output import count, short_path
from nola_core.diagnostic import printable
from nola_core.errors import NolaError
from nola_providers.ledger.pruning import in_use
from nola_providers.ledger.reading import Entry, Recording, read
from nola_providers.ledger.sharing import SharedData
from nola_providers.ledger.writing import locked


def prune_ledger(path: Path, dry_run: bool) -> None:
    try:
        path.stat()  # Taking the lock would create it.
        with nullcontext() if dry_run else locked(path):
            kept, dropped = _prune(path, dry_run)
    except FileNotFoundError:
        raise NolaError("NOLA3007", f"the ledger {short_path(path)} does not exist", hint="check the path") from None
    except OSError as error:
        raise file_error("write", path, error) from None
    verb = "would drop" if dry_run else "dropped"
    print(printable(f"{short_path(path)}: {verb} {count(dropped, 'recording')}, leaving {kept:,}"))


def _prune(path: Path, dry_run: bool) -> tuple[int, int]:
    total, shared = 0, SharedData()

    def counted() -> Iterator[tuple[Recording, list[Entry]]]:
        nonlocal total
        for pair in read(path, on_shared=shared.add):
            total += 1
            yield pair

    kept = in_use(counted())
    if len(kept) < total and not dry_run:
        asks = (recording.entries()[0]["request"] for recording in kept if b'"shared"' in recording.text)
        texts = {piece.offset: piece.text for pieces in (kept, shared.used_by(asks)) for piece in pieces}
        write_atomically(path, b"".join(texts[offset].removesuffix(b"\n") + b"\n" for offset in sorted(texts)))
    return len(kept), total - len(kept)
