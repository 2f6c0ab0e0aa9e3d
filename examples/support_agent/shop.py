"""The shop's own data, and the agent's tools. A SQLite file stands in for your database and your payment provider."""

import contextlib
import os
import sqlite3
from collections.abc import Generator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from nola_core import Conversation, Retry, call_key, idempotent

DATA = Path(os.environ.get("SUPPORT_DATA", "support-data")).absolute()
ORDERS = {
    "imke": [(1041, "floor pump", Decimal("39.00")), (1187, "rear light", Decimal("24.50"))],
    "tomas": [(1190, "cargo trailer", Decimal("410.00"))],
}
TABLES = """
CREATE TABLE IF NOT EXISTS refunds (call_key TEXT PRIMARY KEY, number INTEGER, amount TEXT);
CREATE TABLE IF NOT EXISTS chats (customer TEXT PRIMARY KEY, saved TEXT);
CREATE TABLE IF NOT EXISTS messages (key TEXT PRIMARY KEY, customer TEXT, text TEXT);
"""


@contextlib.contextmanager
def transaction() -> Generator[sqlite3.Connection, None, None]:
    with contextlib.closing(sqlite3.connect(DATA / "shop.db", timeout=30)) as db, db:
        db.execute("BEGIN IMMEDIATE")
        yield db


def set_up() -> None:
    DATA.mkdir(mode=0o700, parents=True, exist_ok=True)
    with transaction() as db:
        db.executescript(TABLES)


def keep_message(key: str, customer: str, text: str) -> None:
    """Keep what it takes to build the same intent again, in another request."""
    with transaction() as db:
        db.execute("INSERT OR IGNORE INTO messages VALUES (?, ?, ?)", (key, customer, text))


def find_message(key: str) -> tuple[str, str]:
    with transaction() as db:
        customer, text = db.execute("SELECT customer, text FROM messages WHERE key = ?", (key,)).fetchone()
    return customer, text


def load_chat(customer: str) -> Conversation:
    with transaction() as db:
        row = db.execute("SELECT saved FROM chats WHERE customer = ?", (customer,)).fetchone()
    return Conversation.model_validate_json(row[0]) if row else Conversation()


def save_chat(customer: str, chat: Conversation) -> None:
    with transaction() as db:
        db.execute("INSERT OR REPLACE INTO chats VALUES (?, ?)", (customer, chat.model_dump_json()))


@dataclass
class Order:
    number: int
    item: str
    paid: Decimal
    refunded: Decimal


class Account:
    """One customer's orders. Your code says whose, so no message can talk the model into someone else's."""

    def __init__(self, customer: str) -> None:
        self._customer = customer

    def _orders(self, db: sqlite3.Connection) -> dict[int, Order]:
        orders = {number: Order(number, item, paid, Decimal(0)) for number, item, paid in ORDERS[self._customer]}
        for order in orders.values():
            for (amount,) in db.execute("SELECT amount FROM refunds WHERE number = ?", (order.number,)):
                order.refunded += Decimal(amount)
        return orders

    @idempotent
    def list_orders(self) -> list[Order]:
        """This customer's orders, oldest first."""
        with transaction() as db:
            return list(self._orders(db).values())

    # After a crash it runs again unasked. That is safe, because it pays once for each call_key().
    @idempotent
    def refund(self, number: int, amount: Decimal) -> str:
        """Pay money back to the customer.

        Args:
            number: The order's number.
            amount: In euros.
        """
        with transaction() as db:
            if not db.execute("SELECT 1 FROM refunds WHERE call_key = ?", (call_key(),)).fetchone():
                order = self._orders(db).get(number)
                if order is None:
                    raise Retry(f"this customer has no order {number}")
                if not 0 < amount <= order.paid - order.refunded:
                    raise Retry(f"the amount must be above 0 and at most {order.paid - order.refunded}")
                db.execute("INSERT INTO refunds VALUES (?, ?, ?)", (call_key(), number, str(amount)))
        return f"refunded {amount:.2f} euros"
