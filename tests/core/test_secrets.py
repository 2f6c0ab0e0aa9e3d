"""One rule for secrets: in prompts, tool results, schemas and ledgers."""

import contextvars
import json
import os
import random
import string
from dataclasses import dataclass, field

import pytest
from pydantic import BaseModel, Field

from nola_core import File, NolaError, ask, redaction, using
from nola_core.redaction import HIDDEN, MASK, redact, safe_length, scrub, use_keys
from nola_providers import mock_provider, record, replay, tool_calls
from tests.support.probes import called, request
from tests.support.values import sent

KEY = "made-up-9f8e7d6c5b4a"
NAMES = "password password_hash api_key secret client_secret private_key access_token refresh_token apiKey API-Key"


@pytest.fixture(autouse=True)
def key_in_environment(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    monkeypatch.setattr(redaction, "_last_used", {})


@dataclass
class Client:
    name: str = "Ann"
    note: str = field(default="kept", repr=False)
    _token: str = "t"


class User(BaseModel, serialize_by_alias=True):
    password: str = Field("hunter2", serialization_alias="pw")
    client: Client = Client()


@pytest.mark.parametrize("name", NAMES.split())
def test_a_field_named_like_a_secret_is_masked_unless_it_is_listed(name):
    value = {"rows": [{name: KEY}, {name: {"pin": 1234}}]}
    assert sent(value) == called({"find": lambda: value}).data == {"rows": [{name: MASK}] * 2}
    assert "hunter2" not in request({name: "hunter2"}, {f"user.{name}": "hunter2"}).prompt
    with using(send_secrets=[name]):
        assert sent(value) == called({"find": lambda: value}).data == value
        assert KEY in request({name: KEY}).prompt and KEY not in request({"other": KEY}).prompt


def test_other_fields_still_go():
    value = {"next_page_token": "CiAKGjBpNDd2Nmp", "_id": 7, "has_password": True, "password": None, "secret": ""}
    value |= {"forgot_password": "Follow the link.", "authorization": "granted", "idempotency_key": "a1b2c3d4e5"}
    assert sent(value) == value
    assert sent({"db_password": "x9y8z7w6", "Authorization": "Bearer t"}) == {
        "db_password": MASK,
        "Authorization": MASK,
    }


def test_private_attributes_and_aliases():
    assert sent(User()) == {"pw": MASK, "client": {"name": "Ann", "note": "kept", "_token": MASK}}
    with using(send_secrets=["_token", "password"]):
        assert MASK not in json.dumps(sent(User()))


def test_the_environment_goes_as_names_alone(monkeypatch):
    monkeypatch.setenv("SHOP_REGION", "north")
    assert set(sent(os.environ).values()) == {MASK}
    with using(send_secrets=["SHOP_REGION"]):
        assert [value for value in sent(os.environ).values() if value != MASK] == ["north"]


def test_a_key_is_masked_wherever_it_stands():
    vendors = "sk-proj-" + "a1B2" * 8
    value = {"url": f"https://a.test/?k={KEY}", "usage": {KEY: 1, vendors: 2}, "log": f"used\n{vendors}"}
    assert sent(value) == {
        "url": f"https://a.test/?k={MASK}",
        "usage": {MASK: 1, f"{MASK} (2)": 2},
        "log": f"used\n{MASK}",
    }
    assert f"KEY={MASK}" in request({"file": File(f"KEY={KEY}".encode())}).prompt
    with using(send_secrets=["SHOP_API_KEY"]):
        assert KEY in sent(value)["url"] and vendors not in sent(value)["log"]


@pytest.mark.parametrize(
    ("name", "value", "is_key"),
    [
        ("SORT_KEY", "created_at", False),
        ("S3_KEY", "reports/2027/quarter-1.csv", False),
        ("ISSUE_KEY", "PLATFORM-1234", False),
        ("POSTGRES_PASSWORD", "postgres", False),
        ("LOCAL_API_KEY", "not-needed", False),
        ("SSH_PRIVATE_KEY", "/etc/ssh/ssh_host_ed25519_key", False),
        ("EOS_TOKEN", "</s>", False),
        ("BUILD_ID", "9f8e7d6c5b4a39281706", False),
        ("MAPS_KEY", "9f8e7d6c5b4a39281706", True),
        ("DB_PASSWORD", 'qu"ote\\d9', True),
        ("GITHUB_TOKEN", "hunter2222", True),
        ("APP_SECRET", "correct-horse-battery-staple", True),
    ],
)
def test_only_what_looks_like_a_key_is_taken_from_the_environment(monkeypatch, name, value, is_key):
    sent(["so that the environment has been read before it changes"])
    monkeypatch.setenv(name, value)
    assert sent([f"see {value} here"]) == [f"see {MASK if is_key else value} here"]


def test_the_password_of_a_url_in_the_environment(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", url := "postgres://shop:pw9x8y7z6@db/shop")
    assert sent([url]) == [f"postgres://shop:{MASK}@db/shop"]


def test_prose_that_starts_like_a_key_is_left_alone():
    value = ["sk-learn-compatible-estimator-interface", "task-0123456789abcdef0123456789"]
    assert sent(value) == value


def test_a_ledger_holds_no_secret_and_the_users_code_gets_it_whole(tmp_path):
    def find():
        return {"password": "hunter2", "url": f"https://a.test/?k={KEY}"}

    path, answer = tmp_path / "asks.jsonl", {"password": "from the model"}
    question = ask("a new password for", {"user": User()}, [find], returns=dict[str, str])
    with using(model=record(mock_provider([tool_calls(("find", {})), answer]), path)) as receipts:
        assert question.run() == answer
    assert receipts[0].turns[0].calls[0].result == find()
    assert "hunter2" not in (written := path.read_text(encoding="utf-8")) and KEY not in written
    assert question.with_model(replay(path)).run() == answer


def test_a_default_that_holds_a_key_is_left_out_of_the_schema():
    def fetch(url: str = f"https://a.test/?k={KEY}", user: User = User(), page: int = 1): ...  # noqa: B008

    properties = request([fetch]).tools[0].parameters["properties"]
    assert [name for name in properties if "default" in properties[name]] == ["page"]


def test_tokens_for_each_request_do_not_pile_up():
    mine = contextvars.Context()
    mine.run(use_keys, ("first-token-0000", "not-needed"))
    for number in range(1000):
        contextvars.Context().run(use_keys, (f"token-{number:06}",))
    assert len(redaction._last_used) <= 64
    assert sent(["token-000999"]) == [MASK]
    assert redaction.mask_model_keys(f"token-000999 {KEY}") == f"{MASK} {KEY}"
    assert mine.run(redact, "first-token-0000 not-needed", 100) == f"{HIDDEN} not-needed"


def test_a_key_is_hidden_however_a_stream_splits_it():
    chance = random.Random(14)
    keys = [KEY, "sk-ant-api03-" + "Zq81" * 8, "ghp_" + "Zq81" * 9, "xoxb-12-34-" + "Zq81" * 6, "AIza" + "Zq81" * 9]
    for _ in range(300):
        text = " ".join(chance.choices([*keys, "ask", "made-up", "s", "k=" + KEY, "é"], k=6))
        rest, held, shown = text, "", ""
        while rest:
            size = chance.randint(1, 9)
            held, rest = held + rest[:size], rest[size:]
            end = safe_length(held)
            shown, held = shown + redact(held[:end], 1000), held[end:]
        shown += redact(held, 1000)
        assert shown == redact(text, 1000) and "Zq81" not in shown and KEY not in shown


def test_a_server_that_quotes_part_of_a_key():
    key = "".join(random.Random(1).choices(string.ascii_letters, k=40))
    assert (
        scrub(f"bad key {key[:14]}... or {key}; a cab", [f"Bearer {key}", "ab"])
        == f"bad key {HIDDEN} or {HIDDEN}; a cab"
    )


def test_a_mask_that_comes_back_is_never_taken_for_the_secret():
    saved = []

    def save(text: str):
        saved.append(text)

    def run(value, script, returns=str):
        return ask("correct", {"user": value}, [save], returns=returns).with_model(mock_provider(script)).run()

    user = {"password": "hunter2"}
    with pytest.raises(NolaError, match=r"NOLA3042.*the answer"):
        run(user, [{"password": MASK}], dict[str, str])
    with pytest.raises(NolaError, match=r"NOLA3042.*`save`"):
        run(user, [tool_calls(("save", {"text": f"PASSWORD={MASK}"}))])
    assert not saved
    assert run(user, [f"It is {MASK}."]) == f"It is {MASK}."
    assert run("/" + "*" * 40, [tool_calls(("save", {"text": MASK})), [MASK]], list[str]) == saved == [MASK]
