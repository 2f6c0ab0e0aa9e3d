"""`nola route`, apart from its options. The router itself is `nola_router`."""
