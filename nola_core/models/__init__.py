"""What a model is asked and what it answers, and when two requests count as the same."""
