def install() -> None:
    """Let this process import `.pyn` modules."""
