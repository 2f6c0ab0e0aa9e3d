"""`nola lsp`: the parts of `nola check`, kept in memory, with `ty server` in place of `ty check`.

    editor ⇄ server, requests ─ a feature ─ session (one for each project) ─ mirror ⇄ ty_server

A feature (hover, assistance, navigation, rename, colours) is a function of a session, a path and an offset into the
user's source. It asks ty about the lowered text and maps the answer back. Features run on one worker thread.
requests.py turns their results into the protocol's types and the editor's units.

Every request reads the disk again, so nothing is stale in an editor that watches no files.
"""
