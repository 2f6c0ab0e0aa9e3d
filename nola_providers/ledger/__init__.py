"""Ledgers: asks and their replies, kept in a file. docs/ledger-format.md describes it.

reading, writing                the file
indexing                        keeping up with a file that others change
entries                         a line, to and from requests and replies
sharing                         history and context, stored once for all the asks that have them
volatile, masks                 the `volatile` and `redact` patterns
picking, misses                 which recording answers a request, or why none does
samples                         which of several equal asks this one is, for `cached`
recording, replaying, caching   the three models
pruning                         dropping what none of them can pick
"""
