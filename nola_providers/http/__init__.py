"""The way to a vendor. Codecs use `endpoint.Endpoint` and nothing else here; only `senders/` opens a socket."""
