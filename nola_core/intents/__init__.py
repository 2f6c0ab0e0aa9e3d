"""The kinds of intent, and the methods that they share."""
