"""Stage one: from a query to the few tools that may answer it."""
