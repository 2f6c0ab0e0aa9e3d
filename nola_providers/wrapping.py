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


def layers(model: Model) -> list[Model]:
    """The model, then each one that it wraps, from the outside in."""
    return [model, *layers(model.model)] if isinstance(model, Wrapper) else [model]


def members_of(model: Model) -> Sequence[Model]:
    """The models of a `fallback` or a `round_robin`. Any other model has none."""
    return getattr(model, "models", ()) if isinstance(model, Provider) else ()


def identity(model: Model) -> str:
    """What `cached` tells models apart by."""
    model = layers(model)[-1]
    return str(getattr(model, "identity", model.name)) if isinstance(model, Provider) else model.name


def misuse(message: str, hint: str) -> NolaError:
    return Misuse("NOLA3003", message, hint=hint)


def require_model(maker: str, model: object) -> None:
    if not is_model(model):
        raise misuse(
            f"{maker} was given a {type(model).__name__}, which is not a model",
            'pass what a provider returns, such as openai("MODEL"), or an object with name, supports and complete',
        )
