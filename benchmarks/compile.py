"""Source to bytecode, in lines a second of CPU time. --stdlib checks that Python's own library is left unchanged."""

import ast
import sys
import sysconfig
import time
import warnings
from pathlib import Path

from nola_core.compiler import compile_source, lower, read_source

MODULE = '''
class Quote{n}(BaseModel):
    """What a repair will cost."""

    parts: list[str]
    total: int


infer def take_in{n}(.message: str, bay: int = 2) -> str:
    `Keep to what the rider says; never guess at a fault.`
    .bike = ask `the make and model`: str
    if ask `is this bike unsafe to ride?` message: bool:
        call_rider(bike, urgent=True)
    quote = ask `a quote for` bike [search_stock, read_sheet]
        `in bay ${{bay}}, at the rates in` rates["workshop"]
        : Quote{n}
    print(quote.total)
    return ask book(`the fault, in a few words`: str, bay)

'''
ONLY_ASKS = "quote{n} = ask `a quote for` job `at the rates in` rates: Quote\n"


def speed(source: str) -> float:
    times = []
    for _ in range(5):
        start = time.process_time()
        compile_source(source)
        times.append(time.process_time() - start)
    return source.count("\n") / min(times)


def stdlib() -> None:
    warnings.simplefilter("ignore")
    same = different = 0
    for path in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
        if "site-packages" in path.parts:
            continue
        try:
            ast.parse(path.read_bytes())
        except (SyntaxError, ValueError):
            continue  # Python's own tests hold files that are broken on purpose
        source = read_source(path)
        lowered = lower(source, path, tolerant=True)
        if lowered.text == source and not (lowered.diagnostics and compiles(source)):
            same += 1
        else:
            different += 1
            print("differs:", path, *(found.headline() for found in lowered.diagnostics[:1]))
    print(f"standard library: {same} files unchanged, {different} not")
    sys.exit(different > 0)


def compiles(source: str) -> bool:
    try:
        compile(source, "<stdlib>", "exec", dont_inherit=True)
    except SyntaxError:
        return False
    return True


def main() -> None:
    rows = {
        "Nola-dense, small": "".join(MODULE.format(n=n) for n in range(50)),
        "Nola-dense, large": "".join(MODULE.format(n=n) for n in range(500)),
        "an ask on every line": "".join(ONLY_ASKS.format(n=n) for n in range(1000)),
        "plain Python": read_source(ast.__file__),
    }
    print(f"{'source':22} {'lines':>7} {'lines/s':>9}")
    for name, source in rows.items():
        print(f"{name:22} {len(source.splitlines()):7,} {speed(source):9,.0f}")


if __name__ == "__main__":
    stdlib() if "--stdlib" in sys.argv else main()
