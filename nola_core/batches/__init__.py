"""Running many intents at once, in this process or on an executor."""
