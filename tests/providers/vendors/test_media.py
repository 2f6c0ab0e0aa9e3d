"""Images and files, on each vendor."""

import base64
import json

import pytest

from nola_core import File, Image, NolaError, ask
from nola_providers import fallback
from tests.support.fakes import Calls, FakeChat, FakeDeepSeek, FakeGemini, FakeMessages, FakeResponses

PNG, PDF = b"\x89PNG\r\n\x1a\n picture", b"%PDF-1.7 paper"
FORMATS = [FakeChat, FakeResponses, FakeMessages, FakeGemini]


def holds(body, content):
    return json.dumps(body).count(base64.b64encode(content).decode())


@pytest.mark.parametrize("fake", FORMATS)
def test_media_as_values_and_as_tool_results(fake, run):
    def photo():
        return {"front": Image(PNG + b"2")}

    def manual():
        return File(PDF + b"2")

    fake = fake([Calls(("photo", {}), ("manual", {})), "done"], sdk=True)
    intent = ask("compare", {"both": [Image(PNG), File(PDF)]}, [photo, manual])
    assert run(fake.model(), intent) == "done"
    assert [holds(fake.bodies[0], content) for content in (PNG, PDF, PNG + b"2", PDF + b"2")] == [1, 1, 0, 0]
    assert [holds(fake.bodies[1], content) for content in (PNG + b"2", PDF + b"2")] == [1, 1]


@pytest.mark.parametrize("fake", FORMATS)
def test_a_url_goes_to_the_vendor(fake, run_once):
    urls = ["https://example.com/a.png"] + ([] if fake is FakeChat else ["https://example.com/a.pdf"])
    fake = fake(["done"], sdk=True)
    run_once(fake.model(), ask("read", {"files": [File(url) for url in urls]}))
    assert all(f'"{url}"' in json.dumps(fake.bodies[0]) for url in urls)
    assert len(fake.requests) == 1


@pytest.mark.parametrize(
    ("fake", "value"),
    [(FakeChat, File("https://example.com/a.pdf")), (FakeDeepSeek, File(PDF)), (FakeGemini, Image(b"GIF89a."))],
)
def test_media_that_a_model_cannot_take_is_refused_before_any_request(fake, value, run_once):
    fake, intent = fake([]), ask("read", {"file": value})
    with pytest.raises(NolaError, match="NOLA3034"):
        run_once(fake.model(), intent)
    assert run_once(fallback([fake.model(), FakeResponses(["done"]).model()]), intent) == "done"
    assert fake.requests == []
