"""Running one body of code blocking or awaited, and several jobs at once."""
