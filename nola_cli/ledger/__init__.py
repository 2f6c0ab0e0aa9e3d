"""`nola ledger`, apart from its options. The file's format and rules are in `nola_providers.ledger`."""
