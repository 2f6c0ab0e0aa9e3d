"""Ledgers: asks and their replies, kept in a file. docs/ledger-format.md describes it.

reading, writing                the file
indexing                        keeping up with a file that others change
entries                         a line, to and from requests and replies
picking, volatile, misses       which recording answers a request, or why none does
recording, replaying, caching   the three models
pruning                         dropping what none of them can pick
"""
