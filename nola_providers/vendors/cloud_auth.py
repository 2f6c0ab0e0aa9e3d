"""Signs a cloud's requests with the credentials that its own library finds.

Each library is loaded at the first request, never when a model is made, because looking for credentials may use the
network. Each keeps its own token, and renews it when it is about to expire.
"""

import hashlib
import threading
from collections.abc import Callable, Generator
from typing import Any

import httpx

from nola_core.errors import NolaError, ProviderError, missing_extra
from nola_core.redaction import redact
from nola_providers.vendors.hosts import GivenOptions, HostLocation, setting

Signer = Callable[[httpx.Request], None]
"""Adds the credentials to a request's headers."""


def _bedrock(location: HostLocation, options: GivenOptions) -> Signer:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.session import Session

    region = setting("region", options)
    service = "bedrock" if "bedrock-runtime" in location.host.base_url else "bedrock-mantle"
    credentials = Session().get_credentials()
    if credentials is None:
        raise LookupError("botocore found none")

    def sign(request: httpx.Request) -> None:
        # Only these are signed, since a proxy may change the others.
        headers = {name: value for name, value in request.headers.items() if name.startswith(("content-type", "x-amz"))}
        headers["x-amz-content-sha256"] = hashlib.sha256(request.content).hexdigest()
        signed = AWSRequest(request.method, str(request.url), headers, request.content)
        SigV4Auth(credentials.get_frozen_credentials(), service, region).add_auth(signed)
        request.headers.update(dict(signed.headers))

    return sign


def _vertex(location: HostLocation, options: GivenOptions) -> Signer:
    import google.auth
    from google.auth.transport.requests import Request

    credentials: Any = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]

    def sign(request: httpx.Request) -> None:
        if not credentials.valid:
            credentials.refresh(Request())
        credentials.apply(request.headers)

    return sign


def _azure(location: HostLocation, options: GivenOptions) -> Signer:
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    scope = "https://ai.azure.com" if location.api == "messages" else "https://cognitiveservices.azure.com"
    get_token = get_bearer_token_provider(DefaultAzureCredential(), f"{scope}/.default")

    def sign(request: httpx.Request) -> None:
        request.headers["authorization"] = f"Bearer {get_token()}"

    return sign


_CLOUDS: dict[str, tuple[Callable[[HostLocation, GivenOptions], Signer], str]] = {
    "bedrock": (_bedrock, "sign in with `aws sso login`, set AWS_BEARER_TOKEN_BEDROCK"),
    "vertex": (_vertex, "sign in with `gcloud auth application-default login`, set GOOGLE_APPLICATION_CREDENTIALS"),
    "azure": (_azure, "sign in with `az login`, set AZURE_OPENAI_API_KEY"),
}


class CloudAuth(httpx.Auth):
    requires_request_body = True

    def __init__(self, cloud: str, location: HostLocation, options: GivenOptions) -> None:
        self._cloud, self._location, self._options = cloud, location, options
        self._signer: Signer | None = None
        self._lock = threading.Lock()  # So that many requests at once renew a token only once.

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        make_signer, advice = _CLOUDS[self._cloud]
        try:
            with self._lock:
                self._signer = self._signer or make_signer(self._location, self._options)
                self._signer(request)
        except NolaError:
            raise
        except ImportError:
            raise missing_extra(self._cloud, f"{self._cloud}() with no api_key") from None
        except Exception as error:  # Each library has its own tree of errors.
            raise ProviderError(
                f"could not get credentials for {self._location.host.label}",
                status=401,
                detail=redact(f"{type(error).__name__}: {error}", 600),
                hint=f"{advice}, or pass api_key=",
            ) from None
        yield request
