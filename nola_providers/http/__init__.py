"""HTTP requests to a vendor. Models send them through `endpoint.Endpoint`, and only `senders/` opens a socket."""
