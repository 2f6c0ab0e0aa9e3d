"""The `.pyn` compiler. It uses the standard library only, and each name here loads on first use.

    source ─ scanner ─ nodes ─┬─ lowering ─ Python + map ─ ast ─ context rules ─ remap ─ bytecode
                              └─ line twin: Python on the same lines, for coverage.py and `inspect`

lower(source, path, tolerant=False)
    Gives `.text` (plain Python with every comment), `.map`, `.alias` (the text's name for `nola_core`; "" if the source
    is plain Python, and then unchanged), `.scan` and `.diagnostics`. `.problems` has the same mistakes by offset, each
    with its `.fix` if there is only one. It raises NolaSyntaxError with all the diagnostics; if `tolerant`, it never
    raises and the text is its best effort. Top-level `await` passes, for notebooks.
    The text keeps the source's lines, with two exceptions, since Python wants a line for each: `@_nola.infer` where
    the line above is not blank, and the import where a file opens with a compound statement. So go through the map,
    or use the line twin, whose lines and statements are always the source's (as coverage.py needs).
make_line_twin(source, path, tolerant=False)
    Gives the line twin: `.text`, `.tag` and `.diagnostics`. Its forms are listed in line_twin.py.
parse(source, path)
    Gives the lowered `ast.Module` at the source's own positions. Compile it under the `.pyn` path.
compile_source(source, path, flags=0, optimize=-1)
    Gives the code object.
read_source(path), decode_source(data, path), source_encoding(data)
    Bytes to text as Python does it, with line ends kept. A BOM is dropped, here and by all of the above. A coding
    line stays in the lowered text, so write that with `source_encoding`.
importer.PynLoader(fullname, path)
    The loader. Its `get_code` keeps a bytecode cache.

A map (positions.py) has `to_source(line, column, end=False)` and `is_generated(line, column)`, which count characters
from 1. `source_offset`, `source_span` and `lowered_offset` work in offsets; the last is None inside a text's words.
"""

from nola_core import lazy_exports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from nola_core.compiler.pipeline import LineTwin as LineTwin
    from nola_core.compiler.pipeline import Lowered as Lowered
    from nola_core.compiler.pipeline import compile_source as compile_source
    from nola_core.compiler.pipeline import lower as lower
    from nola_core.compiler.pipeline import make_line_twin as make_line_twin
    from nola_core.compiler.pipeline import parse as parse
    from nola_core.compiler.positions import Position as Position
    from nola_core.compiler.positions import PositionMap as PositionMap
    from nola_core.compiler.sources import decode_source as decode_source
    from nola_core.compiler.sources import read_source as read_source
    from nola_core.compiler.sources import source_encoding as source_encoding
else:
    __getattr__ = lazy_exports(
        globals(),
        {
            "pipeline": "LineTwin Lowered compile_source lower make_line_twin parse",
            "positions": "Position PositionMap",
            "sources": "decode_source read_source source_encoding",
        },
    )
