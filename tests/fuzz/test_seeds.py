"""The fuzz targets, on their seeds and on a few hundred damaged copies. This needs no atheris."""

import random

import pytest

from tests.fuzz import ledgers, replies, sources, streams
from tests.fuzz.damage import damaged


@pytest.mark.parametrize("target", [sources, replies, streams, ledgers], ids=lambda target: target.__name__)
def test_seeds(target):
    seeds = list(target.seeds())
    assert len(seeds) > 5
    for seed in seeds:
        target.check(seed)


@pytest.mark.parametrize(("target", "count"), [(replies, 400), (streams, 150), (ledgers, 60)])
def test_damaged_seeds(target, count):
    chance, seeds = random.Random(1), list(target.seeds())
    for _ in range(count):
        target.check(damaged(chance.choice(seeds), chance))
