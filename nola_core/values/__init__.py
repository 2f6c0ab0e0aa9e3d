"""Plain data that passes between a program and a model: messages, media, decisions and enums."""
