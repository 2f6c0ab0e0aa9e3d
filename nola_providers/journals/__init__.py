"""The stores of journalled runs: SQLite and PostgreSQL. `nola_core.durable` decides what goes in them."""
