"""The vendors' wire formats: a request as JSON, and JSON as a reply. No I/O."""
