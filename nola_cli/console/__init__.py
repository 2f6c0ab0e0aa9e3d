"""`nola console`: run a program, and show its asks as they happen.

program ─ nola_core.observe.trace ─ store ─ tree ─ view ─ screen ─ the terminal
   └──────── its own output and input ─ child ──────┘
"""
