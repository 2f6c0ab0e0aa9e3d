import base64
import hashlib
import json
import pickle
from dataclasses import dataclass
from typing import Any

import pytest
from pydantic import BaseModel, model_validator

from nola_core import File, Image, NolaError, ask, using
from nola_core.values.messages import Attachment
from nola_providers import mock_provider, record, replay
from tests.support.probes import answer, called, correction, refusal, request
from tests.support.server import serve

PNG = b"\x89PNG\r\n\x1a\n" + b"pixels" * 5
PDF = b"%PDF-1.7 pages"


@dataclass
class Scan:
    file: File


class Report(BaseModel):
    photo: Image
    scans: list[Scan] = []
    other: Any = None

    @model_validator(mode="before")
    @classmethod
    def unchanged(cls, data):
        return data


def attachments(value):
    return [part for part in request({"value": value}).transcript[0].content if isinstance(part, Attachment)]


def test_a_path_is_read_when_sent_and_known_by_its_content(tmp_path):
    image = Image(tmp_path / "photo.JPG")
    (tmp_path / "photo.JPG").write_bytes(PNG)
    (sent,) = attachments(pickle.loads(pickle.dumps(image)))
    assert (sent.media_type, base64.b64decode(sent.base64)) == ("image/png", PNG)
    assert sent.sha256 == hashlib.sha256(PNG).hexdigest()


def test_media_at_any_depth_go_in_order():
    report = Report(photo=Image(PNG), scans=[Scan(File(PDF))], other={"more": [File(b"GIF89a"), File(b"notes")]})
    assert [each.media_type for each in attachments([report])] == ["image/png", "application/pdf", "image/gif"]
    prompt = request({"report": report}).prompt
    assert '"file": "[attachment 2: application/pdf]"' in prompt
    assert '"notes"' in prompt


def test_a_url_is_not_fetched():
    with serve(lambda request: {}) as server:
        sent = attachments([Image(f"{server.url}/a.WEBP?size=2"), File(f"{server.url}/paper")])
        assert not server.requests
    assert [(each.media_type, each.base64) for each in sent] == [("image/webp", ""), ("application/pdf", "")]


def test_a_text_file_is_inlined_and_a_ledger_holds_only_hashes(tmp_path):
    ledger = tmp_path / "nola.replay.jsonl"
    model = mock_provider(["ok"])
    with using(model=record(model, ledger)):
        ask("read", {"notes": File("Łódź notes\nend".encode()), "photo": Image(PNG)}).run()
    assert '<input name="notes">\nŁódź notes\nend\n</input>' in model.requests[0].prompt
    kept = ledger.read_text(encoding="utf-8")
    assert hashlib.sha256(PNG).hexdigest() in kept
    assert "Łódź" not in kept
    assert base64.b64encode(PNG).decode() not in kept

    (tmp_path / "saved.txt").write_text("Łódź notes\nend", encoding="utf-8-sig", newline="\r\n")
    with using(model=replay(ledger)):
        assert ask("read", {"notes": File(tmp_path / "saved.txt"), "photo": Image(PNG)}).run() == "ok"
        with pytest.raises(NolaError, match="NOLA3008"):
            ask("read", {"notes": File(tmp_path / "saved.txt"), "photo": Image(PNG + b"!")}).run()


def test_a_tool_may_return_media():
    message = called({"look": lambda: {"bay": 2, "photo": Image(PNG)}})
    assert json.loads(message.text) == {"bay": 2, "photo": "[attachment 1: image/png]"}
    assert [each.media_type for each in message.attachments] == ["image/png"]


def test_what_cannot_be_sent_is_refused_before_any_request(tmp_path):
    for value, why in [
        (Image(tmp_path / "gone.png"), "does not exist"),
        (File(tmp_path), "is not a file"),
        (Image(PDF), "is not a PNG"),
        (Image(b""), "is not a PNG"),
        (File(b"PK\x03\x04\x00"), "UTF-8"),
        (File("notes".encode("utf-16")), "UTF-8"),
        (File("http://localhost/notes.txt"), "download it"),
        (Image(PNG + bytes(20 << 20)), "larger than 20 MiB"),
    ]:
        error = refusal({"value": value})
        assert error.code == "NOLA3034"
        assert why in str(error)


def test_a_model_can_name_a_url_but_never_a_path(tmp_path):
    (path := tmp_path / "private.png").write_bytes(PNG)

    def describe(photo: Image, notes: File | None = None): ...

    for named in (str(path), path.as_uri(), {"source": str(path)}, f" http://x/../{path}"):
        assert "photo: " in correction(Report, json.dumps({"photo": named}))
        assert called(describe, {"photo": named}).outcome == "invalid"
    assert answer(Report, '{"photo": "http://localhost/a.png"}').photo == Image("http://localhost/a.png")
