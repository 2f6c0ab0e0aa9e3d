"""If the compiler crashes on an edit, the editor keeps working on the previous lowering with that edit copied in."""

from os.path import commonprefix

from nola_core.compiler.positions import PositionMap


def carried_over(old: PositionMap, source: str) -> PositionMap:
    """A map for `source`. An edit to plain Python shows in its text, and one to a Nola form does not."""
    same = len(commonprefix([old.source, source]))  # noqa: RUF071 - they are texts, not paths
    growth = len(source) - len(old.source)

    def moved(offset: int) -> int:
        return offset if offset < same or not offset else max(offset + growth, same)

    spans = [(code, moved(start), moved(end), is_copy) for code, start, end, is_copy in old.segments]
    return PositionMap(source, [(source[a:b] if is_copy else code, a, b, is_copy) for code, a, b, is_copy in spans])
