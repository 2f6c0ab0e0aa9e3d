"""Stage two: Needle 3, a small model that fills in a call on this machine."""
