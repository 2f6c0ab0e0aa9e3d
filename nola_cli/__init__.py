"""The `nola` command."""
