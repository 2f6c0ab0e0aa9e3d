"""Runs that go on after a crash or a wait. docs/journal.md describes them, and docs/journal-format.md the records.

A *run* is all that happens under one key, and a *sitting* is one execution of its intent. Each sitting runs the user's
Python from the top. A *step* is an ask or a call: what the journal holds of it is used, and the rest is done and
written down. The stores are in `nola_providers.journal`.
"""
