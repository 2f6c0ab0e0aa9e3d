"""Rewriting a JSON Schema into the part of it that a vendor takes, and reading answers back."""
