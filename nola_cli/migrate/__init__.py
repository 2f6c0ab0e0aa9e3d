"""`nola migrate`: rewrite calls of instructor and of the openai SDK's `parse` as asks.

A call is converted only if this file shows all that it depends on. Otherwise reading it raises `CannotConvert`, and the
call stays as it is. Whatever a conversion does change is reported.

source.py answers questions about a file; clients.py, messages.py and calls.py read a call; writing.py spells the ask;
files.py converts and saves one file; report.py prints the outcome.
"""
