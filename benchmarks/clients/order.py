"""The answer's type. baml_src/order.baml says the same."""

from typing import Literal

from pydantic import BaseModel, Field


class Address(BaseModel):
    street: str = Field(description="street and house number")
    city: str = Field(description="town or city")


class Line(BaseModel):
    part: str = Field(description="the name of the part, singular")
    count: int = Field(description="how many are wanted")
    state: Literal["new", "used"]


class Order(BaseModel):
    rider: str = Field(description="full name of who ordered")
    address: Address
    lines: list[Line] = Field(description="one for each kind of part")
    urgent: bool = Field(description="whether a deadline is named")
    note: str | None = Field(description="any other wish")
