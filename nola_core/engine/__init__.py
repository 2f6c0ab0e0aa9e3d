"""Running one ask: its prompt, its loop of requests and tool calls, and its guards."""
