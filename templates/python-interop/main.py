"""Plain Python that uses a .pyn module. It runs under `python main.py` too."""

import sys

from triage import SAMPLE, triage

INBOX = [SAMPLE, "The app crashes with an error every time I open the settings page."]


def sort_inbox(messages: list[str]) -> dict[str, list[str]]:
    queues: dict[str, list[str]] = {}
    for message in messages:
        # Calling an infer function runs nothing. `.run()` does, or `await`.
        ticket = triage(message).run()
        queues.setdefault(ticket.team, []).append(ticket.summary)
    return queues


if __name__ == "__main__":
    for team, summaries in sort_inbox(sys.argv[1:] or INBOX).items():
        print(f"{team}:")
        for summary in summaries:
            print(f"  - {summary}")
