"""Fuzz one of Nola's parsers with atheris (`pip install atheris`), from the root of the checkout:

    python -m tests.fuzz.run TARGET FOLDER -max_total_time=600

TARGET is sources, replies, streams or ledgers. Other options go to libFuzzer. FOLDER keeps the corpus for the next
run, and one input for each kind of fault in `faults/`. The run goes on after a fault, and a hang ends it.
To see a fault again: `python -m tests.fuzz.run TARGET FOLDER/faults/NAME`.

A target is a module here with `check(data)`, which raises on a fault, `seeds()` and `WORDS`, a list of useful bytes.
"""

import importlib
import sys
import traceback
from pathlib import Path


def fuzz(name, folder, options):
    import atheris

    corpus, faults = folder / "corpus", folder / "faults"
    corpus.mkdir(parents=True, exist_ok=True)
    faults.mkdir(exist_ok=True)
    with atheris.instrument_imports(include=["nola_core", "nola_providers", "nola_cli"], enable_loader_override=False):
        target = importlib.import_module(f"tests.fuzz.{name}")
        for number, seed in enumerate(target.seeds()):
            (corpus / f"seed-{number}").write_bytes(seed)
        words = folder / "words"
        escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in target.WORDS)
        words.write_text("".join(f'"{word}"\n' for word in escaped), encoding="ascii")

        def check(data):
            try:
                target.check(data)
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                path = faults / f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
                if not path.exists() or len(data) < path.stat().st_size:
                    print(f"FAULT {path}", file=sys.stderr)
                    path.write_bytes(data)

        defaults = ["-timeout=60", "-print_final_stats=1", f"-dict={words}", f"-artifact_prefix={faults}/"]
        mutator = {"custom_mutator": target.mutate} if hasattr(target, "mutate") else {}
        atheris.Setup([sys.argv[0], str(corpus), *defaults, *options], check, **mutator)
        atheris.Fuzz()  # Still inside the block, as Nola imports much on first use.


if __name__ == "__main__":
    name, place, *options = sys.argv[1:]
    if Path(place).is_file():
        importlib.import_module(f"tests.fuzz.{name}").check(Path(place).read_bytes())
    else:
        fuzz(name, Path(place), options)
