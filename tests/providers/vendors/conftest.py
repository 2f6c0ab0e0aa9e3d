import asyncio
from functools import partial

import pytest

from nola_core import using
from tests.support.fakes import WRITERS


@pytest.fixture(params=WRITERS, ids=lambda fake: fake.__name__.removeprefix("Fake").lower())
def vendor(request):
    """Makes a fake from a script. It checks every body and reply against the vendor's SDK."""
    return partial(request.param, sdk=True)


def _blocking(intent):
    return intent.run()


def _awaited(intent):
    async def main():
        return await intent

    return asyncio.run(main())


def _streamed(intent):
    return intent.stream().result


def _stream_awaited(intent):
    async def main():
        stream = intent.stream()
        async for _event in stream:
            pass
        return stream.result

    return asyncio.run(main())


def _runner(way):
    def run(model, intent):
        with using(model=model) as run.receipts:
            return way(intent)

    return run


@pytest.fixture(params=[_blocking, _awaited, _streamed, _stream_awaited], ids=lambda way: way.__name__[1:])
def run(request):
    """`run(model, intent)`, in each way that an intent can be resolved. Then `run.receipts`."""
    return _runner(request.param)


@pytest.fixture
def run_once():
    return _runner(_blocking)


@pytest.fixture
def run_both():
    return [_runner(_blocking), _runner(_awaited)]
