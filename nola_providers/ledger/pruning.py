"""Which recordings `replay` or `cached` could still pick."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable

from nola_providers.ledger.picking import Pool, cache_routes
from nola_providers.ledger.reading import Entry, Recording


def in_use(ledger: Iterable[tuple[Recording, list[Entry]]]) -> list[Recording]:
    """In file order. Masks and other model names only merge these pools, so they can pick nothing outside them.

    A recording that ended invalid stays in the pool of `cached`, where it keeps older answers from being served.
    """
    pools: defaultdict[Hashable, Pool] = defaultdict(Pool)
    for recording, entries in ledger:
        pools[recording.alias, recording.fingerprint].admit(recording)
        for route in cache_routes(recording, entries):
            pools[recording.asked, route].admit(recording)
    kept = {recording.offset: recording for pool in pools.values() for recording in pool.recordings}
    return [kept[offset] for offset in sorted(kept)]
