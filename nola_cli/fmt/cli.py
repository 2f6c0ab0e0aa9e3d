"""`nola fmt`, apart from its options: which files, writing them, and what is said."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from nola_cli import fmt
from nola_cli.files import replace_source, source_bytes
from nola_cli.fmt.cache import FormattedFiles
from nola_cli.fmt.ruff import Style, Styles, included
from nola_cli.output import count, note, print_diff, print_error, short_path
from nola_cli.project import root_of, walk
from nola_core.compiler.sources import MAX_SIZE, decode_source, source_encoding
from nola_core.diagnostic import printable
from nola_core.errors import NolaError

_BATCH_BYTES = 400_000  # A tree takes about 100 times the memory of its source.


def run(*given: str, check: bool = False, diff: bool = False) -> int:
    paths = list(given) or ["."]
    styles, cache = Styles(), FormattedFiles(root_of(paths[0]))
    files = _files(paths, styles)
    changed = failed = 0
    for path, before, after in _format(files, styles, cache):
        try:
            if isinstance(after, NolaError):
                raise after
            if after != before and diff:
                print_diff(path, before, after)
            elif after != before and check:
                print(printable(f"would reformat {short_path(path)}"))
            else:
                if after != before:
                    replace_source(path, before, after)
                cache.add(path, after, styles.of(path).summary)
            changed += after != before
        except NolaError as error:
            print_error(error)
            print(file=sys.stderr)
            failed += 1
    cache.save()
    tally = {
        "would be reformatted" if check or diff else "reformatted": changed,
        "already formatted": len(files) - changed - failed,
        "could not be formatted": failed,
    }
    sys.stdout.flush()
    note(", ".join(f"{count(number, 'file')} {what}" for what, number in tally.items() if number) or "no .pyn files")
    return 1 if failed or (changed and (check or diff)) else 0


def _files(paths: list[str], styles: Styles) -> list[Path]:
    """A file that is named outright is never excluded. A link that is only come across is not followed."""
    files = set()
    for given in (Path(os.path.abspath(path)) for path in paths):
        found = [path for path in walk([given]) if path.suffix == ".pyn"]
        if given.is_dir() and found:
            wanted = included(given)
            found = [p for p in found if p in wanted and not p.is_symlink() and not styles.of(p).excludes(p)]
        elif not found and not given.is_dir():
            raise NolaError("NOLA3036", f"{short_path(given)} is not a .pyn file", hint="`ruff format` formats Python")
        files.update(found)
    return sorted(files)


def _format(
    files: list[Path], styles: Styles, cache: FormattedFiles
) -> Iterator[tuple[Path, bytes, bytes | NolaError]]:
    """Each file that is not known to be formatted, with its content before and after."""
    by_style: dict[Style, list[Path]] = defaultdict(list)
    for path in files:
        by_style[styles.of(path)].append(path)
    for style, paths in by_style.items():
        batch, sources, size = dict[Path, bytes](), dict[Path, str](), 0
        for path in paths:
            try:
                if not cache.has(path, content := source_bytes(path), style.summary):
                    sources[path] = decode_source(content, str(path))
                    batch[path], size = content, size + len(content)
            except NolaError as error:
                yield path, b"", error
            if batch and (size > _BATCH_BYTES or path is paths[-1]):
                for each, text in fmt.format_sources(sources, style).items():
                    yield (
                        each,
                        batch[each],
                        text.encode(source_encoding(batch[each])) if isinstance(text, str) else text,
                    )
                batch, sources, size = {}, {}, 0


def standard_input(path: Path, check: bool, diff: bool) -> int:
    before = sys.stdin.buffer.read(MAX_SIZE + 1)
    after = fmt.format_source(decode_source(before, str(path)), path).encode(source_encoding(before))
    if diff:
        print_diff(path, before, after)
    elif not check:
        sys.stdout.buffer.write(after)
    return int((check or diff) and after != before)
