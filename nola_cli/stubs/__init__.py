"""`nola stubs`: a `.pyi` for each `.pyn`, so that other type checkers see its types from plain Python.

declarations.py makes the text of one stub. writing.py places the stubs, writes them and removes the stale ones.
"""
