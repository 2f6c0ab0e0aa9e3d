"""Which recordings `replay` or `cached` could still pick."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable

from nola_providers.ledger.picking import Candidates, cache_positions
from nola_providers.ledger.reading import Entry, Recording


def in_use(ledger: Iterable[tuple[Recording, list[Entry]]]) -> list[Recording]:
    """In file order. Masks and other model names only merge these groups, so they can pick nothing outside them.

    A recording that ended invalid is kept for `cached` too, as it keeps older answers from being served.
    """
    groups: defaultdict[Hashable, Candidates] = defaultdict(Candidates)
    for recording, entries in ledger:
        groups[recording.alias, recording.fingerprint, recording.sample].add(recording, recording.order)
        for position in cache_positions(recording, entries, with_failures=True):
            groups[recording.asked, position.in_any_order(), recording.sample].add(recording, position.order)
    kept = {recording.offset: recording for group in groups.values() for recording in group.all_in_use()}
    return [kept[offset] for offset in sorted(kept)]
