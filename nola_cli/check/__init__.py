"""`nola check`: what is wrong in a project, found without running it. The language server uses the same parts.

    module ─┬─ compiler ─ faults
            ├─ tree ─ analysis (names, prompts, rules, flow, symbols) ─ links: the rules that look into other files
            ├─ lint_text ─ ruff ─ lint
            └─ mirror ─ ty ─ messages

project.py runs all four and merges what they find. A file's *facts* depend on its bytes alone, and are all that is
cached: whatever depends on two files, ruff and ty included, is worked out again on every run. LibCST is loaded only
when a file has changed, or when a finding that spans files needs its place.
"""
