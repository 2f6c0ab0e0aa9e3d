"""The agent's tools. A dict stands in for your database."""

from dataclasses import dataclass
from decimal import Decimal

from nola_core import Retry


@dataclass
class Order:
    number: int
    item: str
    paid: Decimal
    refunded: Decimal = Decimal(0)


ORDERS = {
    "imke@example.com": [Order(1041, "floor pump", Decimal("39.00")), Order(1187, "rear light", Decimal("24.50"))],
    "tomas@example.com": [Order(1190, "cargo trailer", Decimal("410.00"))],
}


class Account:
    """One customer's orders. Your code says whose, so no message can talk the model into someone else's."""

    def __init__(self, email: str) -> None:
        self._orders = {order.number: order for order in ORDERS[email]}

    def list_orders(self) -> list[Order]:
        """This customer's orders, oldest first."""
        return list(self._orders.values())

    def refund(self, number: int, amount: Decimal) -> str:
        """Pay money back to the customer.

        Args:
            number: The order's number.
            amount: In euros.
        """
        order = self._orders.get(number)
        if order is None:
            raise Retry(f"this customer has no order {number}")
        if not 0 < amount <= order.paid - order.refunded:
            raise Retry(f"the amount must be above 0 and at most {order.paid - order.refunded}")
        order.refunded += amount
        return f"refunded {amount:.2f} euros"
