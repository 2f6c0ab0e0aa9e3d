"""What a reply used, and what that costs."""

from __future__ import annotations

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from nola_core.errors import Misuse

_MILLION = 1_000_000


class Usage(NamedTuple):
    """`cached_tokens` and `cache_write_tokens` are parts of `input_tokens`; `output_tokens` includes reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0


class Price:
    """US dollars for a million tokens. Unless they are given, `cached` and `cache_write` are the same as `input`."""

    def __init__(
        self,
        *,
        input: float | Decimal | str,
        output: float | Decimal | str,
        cached: float | Decimal | str | None = None,
        cache_write: float | Decimal | str | None = None,
    ) -> None:
        self.input = dollars("input", input)
        self.output = dollars("output", output)
        self.cached = self.input if cached is None else dollars("cached", cached)
        self.cache_write = self.input if cache_write is None else dollars("cache_write", cache_write)

    def cost(self, usage: Usage) -> Decimal:
        uncached = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
        return (
            uncached * self.input
            + usage.cached_tokens * self.cached
            + usage.cache_write_tokens * self.cache_write
            + usage.output_tokens * self.output
        ) / _MILLION

    def as_data(self) -> dict[str, Any]:
        return {name: str(amount) for name, amount in vars(self).items()}

    def __repr__(self) -> str:
        return f"Price({', '.join(f'{name}={amount}' for name, amount in vars(self).items())})"


class ListPrice(NamedTuple):
    """A model's row in genai-prices' table. The table is slow to load, so it is loaded only when a cost is read."""

    provider: str
    """As genai-prices names it, such as "openai" or "aws"."""
    model: str
    at: float | None = None
    """When the request was made, in seconds since 1970, as prices change. None is now."""
    asked_as: str | None = None
    """The name in the request, for when the table has no row for the one in the reply."""

    def cost(self, usage: Usage) -> Decimal | None:
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=max(usage.input_tokens, usage.cached_tokens + usage.cache_write_tokens),
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        when = None if self.at is None else datetime.fromtimestamp(self.at, UTC)
        try:
            found = genai_prices.calc_price(counts, self.model, provider_id=self.provider, genai_request_timestamp=when)
        except LookupError:
            return self._replace(model=self.asked_as, asked_as=None).cost(usage) if self.asked_as else None
        return found.total_price

    def as_data(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}


Pricing = Price | ListPrice


def dated(pricing: Pricing) -> Pricing:
    """The pricing to store with a reply. List prices change, and the cost of that reply must not."""
    return pricing._replace(at=int(time.time())) if isinstance(pricing, ListPrice) and pricing.at is None else pricing


def pricing_from(data: dict[str, Any]) -> Pricing:
    """The reverse of `as_data`."""
    return ListPrice(**data) if "provider" in data else Price(**data)


def total_usage(usages: Iterable[Usage]) -> Usage:
    return Usage(*map(sum, zip(*usages, strict=True)))


def total_cost(charges: Iterable[tuple[Usage, Pricing | None]]) -> Decimal | None:
    """None if any price is unknown, since a partial sum would pass for the whole."""
    total = Decimal(0)
    for usage, pricing in charges:
        if pricing is None or (cost := pricing.cost(usage)) is None:
            return None
        total += cost
    return total


def format_cost(cost: Decimal) -> str:
    """To the cent, or to two significant digits if that is finer, so that no cost reads as nothing."""
    return f"${cost:,.{max(2, 1 - cost.adjusted()) if cost else 2}f}"


def dollars(name: str, amount: object) -> Decimal:
    """An amount of money, as it was written: 0.1 is a tenth exactly."""
    try:
        if (exact := Decimal(str(amount))).is_finite() and exact >= 0:
            return exact
    except ArithmeticError:
        pass
    raise Misuse("NOLA3035", f"`{name}` cannot be {amount!r}", hint="pass an amount of US dollars, 0 or more")
