"""A few tools for the router's tests, which keep a list of the calls that really ran."""

from datetime import date

from nola_router import Router, with_companion


class Workshop:
    def __init__(self):
        self.ran = []
        self.tools = [
            with_companion(self.cancel_repair, self.list_jobs),
            self.move_repair,
            self.list_jobs,
            self.order_part,
        ]

    def router(self, **options):
        return Router(self.tools, **options)

    def cancel_repair(self, repair_id: str) -> str:
        """Cancel a repair."""
        self.ran.append(("cancel_repair", repair_id))
        if repair_id == "404":
            raise LookupError("no such repair")
        return f"cancelled {repair_id}"

    def move_repair(self, repair_id: str, day: date) -> str:
        """Move a repair to another day."""
        self.ran.append(("move_repair", repair_id, day))
        return f"moved {repair_id}"

    def list_jobs(self) -> list[str]:
        """List the open jobs, newest first."""
        self.ran.append(("list_jobs",))
        return ["311", "290"]

    async def order_part(self, part: str) -> str:
        """Order a spare part from the supplier."""
        self.ran.append(("order_part", part))
        return f"ordered {part}"


def needle_reply(*calls, **fields):
    """What Needle's `complete` returns for these `(name, arguments)`."""
    made = [{"name": name, "arguments": arguments} for name, arguments in calls]
    return {"type": "call", "success": True, "function_calls": made, "confidence": 0.9, **fields}
