"""Runs that go on after a crash or a wait. docs/journal.md describes them, and docs/journal-format.md the records.

A *run* is all that happens under one key, and a *sitting* is one execution of its intent. Each sitting runs the user's
Python from the top. A *step* is an ask or a call: what the journal holds of it is used, and the rest is done and
written down. The stores are in `nola_providers.journals`.

    journalling   surrounds each intent, and opens and ends the sitting
    places        finds the journal's step for the step that the program is about to take
    steps         what the engine reads and writes of one ask or call
    sitting       the state of one sitting, and its writes to the store
    log           the records of a run, as a tree of steps
    stored        Python values and exceptions as JSON
"""
