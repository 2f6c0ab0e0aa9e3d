"""Short ways to put one type, value or tool through an ask on a mock."""

import pytest

from nola_core import NolaError, Reply, ToolCall, ask, using
from nola_providers import mock_provider, raw_text


def answer(returns, text):
    """The value of a reply that needs no correction."""
    with using(model=mock_provider([raw_text(text)]), max_corrections=0):
        return ask("go", returns=returns).run()


def correction(returns, text):
    """What the model is told about a reply that is refused."""
    model = mock_provider([raw_text(text)] * 2)
    with using(model=model), pytest.raises(NolaError, match="NOLA3024"):
        ask("go", returns=returns).run()
    return model.requests[1].correction


class _Sent(BaseException):
    pass


def request(*parts, returns=str):
    """The first request of an ask."""

    def stop(request):
        raise _Sent(request)

    with using(model=mock_provider(stop)), pytest.raises(_Sent) as sent:
        ask("go", *parts, returns=returns).run()
    return sent.value.args[0]


def refusal(*parts, returns=str):
    """The error of an ask that sends nothing."""
    model = mock_provider([])
    with using(model=model), pytest.raises(NolaError) as caught:
        ask("go", *parts, returns=returns).run()
    assert not model.requests
    return caught.value


def called(tool, arguments="{}"):
    """The message that goes back after the model calls a tool with these arguments."""

    class Caller:
        name, supports = "caller", frozenset({"tools", "media"})

        def complete(self, request):
            self.last = request.transcript[-1]
            calls = [ToolCall(request.tools[0].name, arguments)] if self.last.role == "user" else []
            return Reply("done", calls)

    model = Caller()
    with using(model=model):
        ask("go", [tool]).run()
    return model.last
