"""What the lowering and the line twin share: copy the source, and write something else in place of each node."""

from bisect import bisect_left

from nola_core.compiler.nodes import Node
from nola_core.compiler.positions import Segment


class Writer:
    def __init__(self, source: str, nodes: list[Node]) -> None:
        self.source, self.nodes = source, nodes
        self.starts = [node.start for node in nodes] + [len(source) + 1]
        self.segments: list[Segment] = []

    def write(self, node: Node) -> None:
        raise NotImplementedError

    def add(self, code: str, start: int, end: int) -> None:
        """Write code of our own, that stands for this span of the source."""
        self.segments.append((code, start, end, False))

    def copy(self, start: int, end: int) -> None:
        index = bisect_left(self.starts, start)
        while self.starts[index] < end:
            node = self.nodes[index]
            if node.end > end:  # it holds this span, as a call holds its callee
                index += 1
                continue
            if node.start > start:
                self.segments.append((self.source[start : node.start], start, node.start, True))
                if self.source[node.start - 1].isalnum():  # a keyword touches it, as in return..`a title`
                    self.add(" ", node.start, node.start)
            self.write(node)
            start = node.end
            index = bisect_left(self.starts, start, index + 1)
        if end > start:
            self.segments.append((self.source[start:end], start, end, True))

    def gap(self, start: int, end: int, otherwise: str = "") -> None:
        """Keep the space between two parts if it holds a line break, and so any comment."""
        gap = self.source[start:end]
        if "\n" in gap or "\r" in gap:
            self.segments.append((gap, start, end, True))
        elif otherwise:
            self.segments.append((otherwise, start, end, False))
