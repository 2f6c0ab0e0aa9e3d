"""`nola lsp`: the parts of `nola check`, kept warm, with `ty server` in place of `ty check`.

    editor ⇄ server (pygls) ─ session, one for each project ─ mirror ⇄ ty_server

Sessions are used from one worker thread, and speak in offsets into the user's source. Only server.py knows the
editor's units. Every request looks at the disk afresh, so nothing is stale in an editor that watches no files.
"""
