"""Bedrock, Vertex and Azure, against what each cloud's own SDK sends. All credentials are made up."""

import datetime
import json
import os
import socket
import sys
import time
from functools import partial

import anthropic
import azure.identity as azure_identity
import httpx
import httpx2
import openai
import pytest
from azure.core.credentials import AccessToken
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google import genai
from google.oauth2.credentials import Credentials
from openai.providers import bedrock as openai_bedrock

from nola_core import Image, NolaError, ProviderError, ask
from nola_providers import azure, bedrock, cached, vertex
from tests.support.fakes import KEY, Calls, FakeChat, FakeGemini, FakeLocal, FakeMessages, FakeResponses
from tests.support.server import Response, serve

AWS = {"AWS_ACCESS_KEY_ID": "AKIDMADEUP", "AWS_SECRET_ACCESS_KEY": "made-up", "AWS_SESSION_TOKEN": "made-up-session"}


class MadeUpCredential:
    """Stands in for azure-identity's default chain. Each of its tokens has expired by the next request."""

    def __init__(self):
        self.scopes = []

    def get_token(self, *scopes, **options):
        self.scopes += scopes
        return AccessToken(f"token-{len(self.scopes)}", int(time.time()))


@pytest.fixture(autouse=True)
def credential(monkeypatch, tmp_path):
    """Keeps each library from this machine's own credentials, and from any address but a test server's."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "AZURE_", "ANTHROPIC_", "OPENAI_", "CLOUD_ML_")):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.setenv(name, str(tmp_path / "missing"))
    for name, value in {**AWS, "AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "*", "no_proxy": "*"}.items():
        monkeypatch.setenv(name, value)
    resolve = socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *a, **k: resolve(host, *a, **k) if host == "127.0.0.1" else pytest.fail(host),
    )
    made_up = MadeUpCredential()
    monkeypatch.setattr(azure_identity, "DefaultAzureCredential", lambda: made_up)
    return made_up


def fake_of(kind, script):
    fake = kind(script)
    fake.path = ".*"
    fake.reply = lambda say, body: kind.reply(fake, say, {"model": "m", **body})
    return fake


def now():
    return "noon"


class Captured(BaseException):
    """Ends an SDK's call with its request. It is no Exception, so that the SDK does not retry."""


def capture(request):
    request.read()
    raise Captured(request)


def sent_by(sdk_call, *args):
    with pytest.raises(Captured) as caught:
        sdk_call(*args)
    return caught.value.args[0]


def client():
    return {"http_client": httpx2.Client(transport=httpx2.MockTransport(capture))}


def by_anthropic(make, model, body):
    shared = {key: value for key, value in body.items() if key != "anthropic_version"}
    return make(**client()).messages.create(**shared | {"model": model})


def by_openai(make, model, body):
    sdk = make(**client())
    return (sdk.responses if "input" in body else sdk.chat.completions).create(**body)


def by_google(location, model, body, streamed=False):
    http = {"httpx_client": httpx.Client(transport=httpx.MockTransport(capture))}
    sdk = genai.Client(
        vertexai=True, project="shop", location=location, credentials=Credentials(KEY), http_options=http
    )
    config = {"system_instruction": body["systemInstruction"], "tools": body["tools"]}
    generate = sdk.models.generate_content_stream if streamed else sdk.models.generate_content
    return list(generate(model=model, contents=body["contents"], config=config))


def token():
    return KEY


MANTLE = partial(anthropic.AnthropicBedrockMantle, aws_region="eu-west-1")
FOUNDRY = partial(anthropic.AnthropicFoundry, resource="shop")
AZURE = partial(openai.AzureOpenAI, base_url="https://shop.openai.azure.com/openai/v1", api_version="v1")


def on_bedrock(**options):
    return lambda **http: openai.OpenAI(provider=openai_bedrock(region="eu-west-1", **options), **http)


CASES = {
    "bedrock claude": (
        FakeMessages,
        partial(bedrock, region="eu-west-1", api_key=KEY),
        "anthropic.claude-sonnet-5-6",
        partial(by_anthropic, partial(MANTLE, api_key=KEY)),
    ),
    "bedrock gpt": (
        FakeResponses,
        partial(bedrock, region="eu-west-1", api_key=token),
        "openai.gpt-6.2-sol",
        partial(by_openai, on_bedrock(api_key=KEY)),
    ),
    "bedrock qwen": (
        FakeLocal,
        partial(bedrock, region="eu-west-1", api_key=KEY),
        "qwen.qwen3-32b",
        partial(by_openai, on_bedrock(api_key=KEY)),
    ),
    "azure gpt": (
        FakeResponses,
        partial(azure, resource="shop", api_key=KEY),
        "front-desk",
        partial(by_openai, partial(AZURE, api_key=KEY)),
    ),
    "azure gpt, token": (
        FakeResponses,
        partial(azure, resource="shop", api_key=token),
        "gpt-6.2-sol",
        partial(by_openai, partial(AZURE, azure_ad_token_provider=token)),
    ),
    "azure claude": (
        FakeMessages,
        partial(azure, resource="shop", api_key=KEY),
        "claude-sonnet-5-6",
        partial(by_anthropic, partial(FOUNDRY, api_key=KEY)),
    ),
    "azure claude, token": (
        FakeMessages,
        partial(azure, resource="shop", api_key=token, api="messages"),
        "front-desk",
        partial(by_anthropic, partial(FOUNDRY, azure_ad_token_provider=token)),
    ),
}
for location in ("global", "eu", "us-east5"):
    ours = partial(vertex, project="shop", location=location, api_key=token)
    theirs = partial(anthropic.AnthropicVertex, project_id="shop", region=location, access_token=KEY)
    CASES[f"vertex claude, {location}"] = FakeMessages, ours, "claude-haiku-4-5@20251001", partial(by_anthropic, theirs)
    CASES[f"vertex gemini, {location}"] = FakeGemini, ours, "gemini-4-hydrogen", partial(by_google, location)


def snake_case_undone(data):
    """Google's SDK writes this one key in snake case, and its servers take either."""
    return json.loads(data.replace(b"parameters_json_schema", b"parametersJsonSchema"))


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("case", CASES)
def test_the_url_body_and_headers_are_those_of_the_clouds_own_sdk(run_once, case, streamed):
    kind, make, name, sdk_call = CASES[case]
    fake = fake_of(kind, [Calls(("now", {})), "done"])
    intent = ask("go", [now]).with_model(make(name, transport=fake.transport))
    assert (intent.stream().result if streamed else intent.run()) == "done"
    ours, body = fake.requests[1], fake.bodies[1]
    theirs = sent_by(partial(sdk_call, streamed=streamed) if kind is FakeGemini else sdk_call, name, body)

    assert str(ours.url) == str(theirs.url).removesuffix("?api-version=v1").replace("%40", "@")
    assert body == {key: value for key, value in snake_case_undone(theirs.content).items() if value != {}}
    names = ["authorization", "x-api-key", "x-goog-api-key", "anthropic-version", "content-type"]
    names += [] if kind is FakeMessages else ["api-key"]  # Anthropic's SDK repeats its key there, for old gateways.
    assert {name: ours.headers.get(name) for name in names} == {name: theirs.headers.get(name) for name in names}


def test_bedrock_is_signed_as_its_sdk_signs_it(run, monkeypatch):
    moment = datetime.datetime(2027, 1, 2, 12)
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda *args, **options: moment)
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    fake = fake_of(FakeResponses, [Calls(("now", {})), "done"])
    assert run(bedrock("openai.gpt-6.2-sol", transport=fake.transport), ask("go", [now])) == "done"

    from openai.lib._bedrock_auth import BedrockAwsAuth, BedrockAwsAuthConfig

    sdk = BedrockAwsAuth(BedrockAwsAuthConfig(region="eu-west-1", source="default"))
    for ours in fake.requests:
        theirs = sdk.sign(
            method="POST", url=str(ours.url), headers={"content-type": "application/json"}, body=ours.content
        )
        assert {name: ours.headers[name] for name in theirs} == theirs
        assert "/eu-west-1/bedrock-mantle/aws4_request" in theirs["Authorization"]


def test_a_key_in_the_environment_comes_before_the_library(run_once, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://shop.cognitiveservices.azure.com/")
    aws, microsoft = fake_of(FakeMessages, ["done"]), fake_of(FakeLocal, ["done"])
    run_once(bedrock("anthropic.claude-haiku-4-5", region="us-east-1", transport=aws.transport), ask("go"))
    run_once(azure("DeepSeek-V3", transport=microsoft.transport), ask("go"))
    assert [aws.requests[0].headers[name] for name in ("authorization", "anthropic-version")] == [
        f"Bearer {KEY}",
        "2023-06-01",
    ]
    assert microsoft.requests[0].url == "https://shop.openai.azure.com/openai/v1/chat/completions"
    assert microsoft.requests[0].headers["api-key"] == KEY


def test_an_azure_token_that_expires_within_a_tool_loop_is_renewed(run, credential):
    fake = fake_of(FakeResponses, [Calls(("now", {})), "done"])
    assert run(azure("gpt-6.2-sol", resource="shop", transport=fake.transport), ask("go", [now])) == "done"
    assert [request.headers["authorization"] for request in fake.requests] == ["Bearer token-1", "Bearer token-2"]
    assert credential.scopes == ["https://cognitiveservices.azure.com/.default"] * 2


@pytest.fixture(scope="module")
def private_key():
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()


def test_a_google_token_is_renewed_when_it_expires_and_not_before(run, monkeypatch, tmp_path, private_key):
    tokens = iter([{"access_token": "token-1", "expires_in": 1}, {"access_token": "token-2", "expires_in": 3600}])
    with serve(lambda received: Response(next(tokens))) as server:
        account = {"type": "service_account", "project_id": "shop", "client_email": "a@shop.example"}
        account |= {"private_key": private_key, "token_uri": server.url}
        (tmp_path / "account.json").write_text(json.dumps(account))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "shop")
        monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "billing")
        fake = fake_of(FakeGemini, [Calls(("now", {})), Calls(("now", {})), "done"])
        assert run(vertex("gemini-4-hydrogen", transport=fake.transport), ask("go", [now])) == "done"
    assert [request.headers["authorization"][7:] for request in fake.requests] == ["token-1", "token-2", "token-2"]
    assert fake.requests[0].headers["x-goog-user-project"] == "billing"


def test_credentials_that_cannot_be_read_say_how_to_sign_in(run_once):
    with pytest.raises(ProviderError, match="gcloud auth application-default login"):
        run_once(vertex("gemini-4-hydrogen", project="shop", transport=FakeGemini([]).transport), ask("go"))


def test_a_secret_that_a_credential_library_quotes_is_hidden(run_once, monkeypatch, credential):
    secret = "Made8Q~Up4Secret9Of2The7Client"
    monkeypatch.setenv("AZURE_CLIENT_SECRET", secret)

    def refuse(*scopes, **options):
        raise ValueError(f"the secret {secret} is not valid")

    monkeypatch.setattr(credential, "get_token", refuse)
    with pytest.raises(ProviderError, match=r"the secret \[hidden\] is not valid"):
        run_once(azure("gpt-6.2-sol", resource="shop", transport=FakeResponses([]).transport), ask("go"))


def test_a_missing_library_names_its_extra(run_once, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.auth", None)
    with pytest.raises(NolaError, match=r"NOLA3033.*`bedrock` extra"):
        run_once(bedrock("m", region="us-east-1", transport=FakeChat([]).transport), ask("go"))


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (bedrock, "set AWS_REGION"),
        (vertex, "set GOOGLE_CLOUD_PROJECT"),
        (azure, "set AZURE_OPENAI_ENDPOINT"),
        (partial(bedrock, region="x.example/"), "does not name a region"),
        (partial(vertex, project="../other"), "does not name a project"),
        (partial(azure, resource="https://shop.example/"), "does not name a resource"),
    ],
)
def test_a_missing_or_malformed_setting(run_once, make, said):
    fake = FakeChat([])
    with pytest.raises(NolaError, match=said):
        run_once(make("m", api_key=KEY, transport=fake.transport), ask("go"))
    assert fake.requests == []


def test_an_image_by_its_url_is_refused_where_it_would_not_be_fetched(run_once):
    for make in (partial(bedrock, region="us-east-1"), partial(vertex, project="shop")):
        model = make("claude-sonnet-5-6", api_key=KEY, transport=FakeMessages([]).transport)
        with pytest.raises(NolaError, match="NOLA3034"):
            run_once(model, ask("describe", {"it": Image("https://example.com/a.png")}))


def test_a_cache_tells_projects_and_locations_apart(run_once, tmp_path):
    fake = fake_of(FakeGemini, ["one", "two", "three"])
    make = partial(vertex, "gemini-4-hydrogen", api_key=KEY, transport=fake.transport)
    models = [make(project="a"), make(project="b"), make(project="a", location="eu"), make(project="a", api_key=token)]
    answers = [run_once(cached(model, tmp_path / "cache.jsonl"), ask("go")) for model in models]
    assert answers == ["one", "two", "three", "one"]
