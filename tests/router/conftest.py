import asyncio

import pytest

from tests.support.workshop import Workshop


@pytest.fixture
def shop():
    return Workshop()


@pytest.fixture(params=["blocking", "awaited"])
def handle(request):
    def run(router, query, **options):
        if request.param == "blocking":
            return router.handle(query, **options)
        return asyncio.run(router.handle_async(query, **options))

    return run
