"""What the models that wrap other models have in common."""

from __future__ import annotations

from collections.abc import Sequence

from nola_core.config.settings import is_model
from nola_core.errors import Misuse, NolaError
from nola_core.models.prices import Pricing
from nola_core.models.protocol import Model, Provider, Request, pricings, why_unsupported


class Wrapper(Provider):
    """Stands in for one model: it has that model's name, and takes what that model takes."""

    def __init__(self, maker: str, model: Model) -> None:
        require_model(maker, model)
        self.model = model
        self.name = model.name
        self.supports = model.supports

    def why_unsupported(self, request: Request) -> NolaError | None:
        return why_unsupported(self.model, request)

    def pricings(self) -> Sequence[Pricing | None]:
        return pricings(self.model)


def identity(model: Model) -> str:
    """What `cached` tells models apart by."""
    while isinstance(model, Wrapper):
        model = model.model
    return str(getattr(model, "identity", model.name)) if isinstance(model, Provider) else model.name


def misuse(message: str, hint: str) -> NolaError:
    return Misuse("NOLA3003", message, hint=hint)


def require_model(maker: str, model: object) -> None:
    if not is_model(model):
        raise misuse(
            f"{maker} was given a {type(model).__name__}, which is not a model",
            'pass what a provider returns, such as openai("MODEL"), or an object with name, supports and complete',
        )
