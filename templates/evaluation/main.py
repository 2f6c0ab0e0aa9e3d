"""Sends one message to its team. README.md shows how to score that on many."""

import sys

from triage import triage_with_examples

SAMPLE = "I was charged twice for my yearly service."

if __name__ == "__main__":
    message = " ".join(sys.argv[1:]) or SAMPLE
    print(f"{triage_with_examples(message).run()}: {message}")
