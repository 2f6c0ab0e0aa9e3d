"""What `nola runs` shows of a journal."""
