"""How long `nola lsp` takes to answer, over stdio, in the generated project of toolchain.py.

Each edit puts in or takes out a type error, and counts until the right diagnostics arrive. The edited file is the
deepest in the chain of imports. In the second row of each size it also imports every other file.

    python benchmarks/editor.py [FILES ...]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from toolchain import generate

sys.path.append(str(Path(__file__).parents[1]))
from tests.support.editor import Editor

EDITS = 40


def errors(diagnostics: list[dict[str, object]]) -> int:
    """ruff's warnings, such as on the order of the added imports, do not count."""
    return sum(each["severity"] == 1 for each in diagnostics)


def measure(folder: Path, name: str, text: str) -> list[float]:
    with Editor(folder, env={"PYTHONDONTWRITEBYTECODE": ""}) as editor:
        started = time.perf_counter()
        assert errors(editor.edit(name, text)) == 0
        first = time.perf_counter() - started
        edits, hovers, completions = [], [], []
        for number in range(EDITS):
            started = time.perf_counter()
            found = editor.edit(name, f"{text}n = ask `{number}`: int\nprint(n.{'upper' if number % 2 else 'real'})\n")
            edited = time.perf_counter()
            assert errors(found) == number % 2, found
            assert editor.query("hover", name, "ask `a quote")
            hovered = time.perf_counter()
            assert editor.query("completion", name, after="job.")["items"]
            edits.append(edited - started)
            hovers.append(hovered - edited)
            completions.append(time.perf_counter() - hovered)
    slow = statistics.quantiles(edits, n=10)[-1]
    return [first, statistics.median(edits), slow, statistics.median(hovers), statistics.median(completions)]


def main() -> None:
    print(f"{'ms':28}{'open':>7}{'edit':>7}{'90th':>7}{'hover':>7}{'complete':>10}")
    for files in [int(word) for word in sys.argv[1:]] or [200, 2000]:
        with tempfile.TemporaryDirectory() as temporary:
            folder, name = generate(Path(temporary).resolve(), files), f"shop/counter_{files}.pyn"
            text = (folder / name).read_text(encoding="utf-8")
            everything = "".join(f"import shop.counter_{n}\n" for n in range(1, files))
            for title, more in (("", ""), (", all imported", everything)):
                figures = [seconds * 1000 for seconds in measure(folder, name, text + more)]
                print(f"{f'{files:,} files{title}':28}" + "{:>7.0f}{:>7.0f}{:>7.0f}{:>7.0f}{:>10.0f}".format(*figures))


if __name__ == "__main__":
    main()
