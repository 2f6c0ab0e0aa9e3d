from nola_core import ask

ask("a joke")


async def later() -> None:
    ask("a joke").with_retry(2)


def now() -> None:
    ask(
        "a joke",  # over lines
    )
