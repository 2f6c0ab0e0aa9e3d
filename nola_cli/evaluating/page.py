"""The report as one HTML file that loads nothing else. `_tag` escapes every string that is not itself from `_tag`."""

import base64
import hashlib
import html
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.resources import files

from nola_cli.evaluating.history import Change
from nola_cli.evaluating.summary import Run, error_text, mistakes, percent, size_of, text, verdict
from nola_core.errors import NolaError
from nola_core.evaluation.report import Row

FAILURES_SHOWN = 1000
_LARGEST_MATRIX = 8
_CONFUSED_SHOWN = 10
_LINES_SHOWN = 30
_LONGEST = 20_000


class _Html(str):
    pass


def _tag(name: str, /, *children: str, **attributes: str) -> _Html:
    """`name` may have classes after it, as in `div.card`."""
    name, *classes = name.split(".")
    attributes = ({"class": " ".join(classes)} if classes else {}) | attributes
    opening = "".join(f' {key.replace("_", "-")}="{html.escape(value)}"' for key, value in attributes.items())
    inside = "".join(child if isinstance(child, _Html) else html.escape(child) for child in children)
    return _Html(f"<{name}{opening}>" + f"{inside}</{name}>" * (name not in ("meta", "input")))


def render_page(title: str, runs: Sequence[Run]) -> str:
    style, script = (_Html((files(__package__) / name).read_text("utf-8")) for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    title = text(title, 200)
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", http_equiv="Content-Security-Policy", content=policy),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", title),
        _tag("style", style),
    )
    top = _tag("header", _tag("p.mark", "nola eval"), _tag("h1", title), _tag("p.soft", size_of(runs[0].report)))
    main = _tag("main", top, _scores(runs), *(_section(run, runs[0]) for run in runs))
    return "<!doctype html>\n" + _tag("html", head, _tag("body", main, _tag("script", script)), lang="en") + "\n"


def _card(title: str, note: str, *children: str) -> _Html:
    return _tag("div.card", _tag("h3", title), _tag("p.soft", note), *children)


def _scores(runs: Sequence[Run]) -> _Html:
    rows = []
    for run in runs:
        report = run.report
        band = _tag("i.band", style=f"left:{report.low:.2%};right:{1 - report.high:.2%}")
        rows += [
            _tag("span.name", text(run.model, 200)),
            _tag("span.figure", _tag("b", percent(report.score)), f"{percent(report.low)} to {percent(report.high)}"),
            _tag("span.track", band, _tag("i.dot", style=f"left:{report.score:.2%}")),
        ]
    axis = _tag("span.axis", *(_tag("span", f"{tick}%") for tick in range(0, 101, 25)))
    note = "The band is the 95% interval: where the score on many more cases like these is likely to lie."
    return _card("Score", note, _tag("div.plot", *rows, axis))


def _section(run: Run, first: Run) -> _Html:
    facts = (_tag("div", _tag("dt", name), _tag("dd", fact)) for name, fact in run.facts().items())
    cards = []
    if run.since_last:
        cards.append(_change("Since the last run", run.since_last, "fixed", "broken"))
    if run.against_first:
        cards.append(_change(f"Against {text(first.model, 200)}", run.against_first, "better", "worse"))
    if len(run.report.fields) > 1:
        shares = [(text(name, 60), share, percent(share)) for name, share in run.report.fields.items()]
        cards.append(_card("By column", "A case is right if all of these are.", _bars(shares, "good")))
    cards += _label_cards(run)
    heading = _tag("h2", text(run.model, 200))
    return _tag("section", heading, _tag("dl.card", *facts), _tag("div.cards", *cards), _failures(run))


def _change(title: str, change: Change, up: str, down: str) -> _Html:
    sides = []
    for word, lines, tone in ((up, change.fixed, "good"), (down, change.broken, "bad")):
        listed = ", ".join(map(str, lines[:_LINES_SHOWN])) + ", …" * (len(lines) > _LINES_SHOWN)
        where = _tag("p.soft", f"line{'s' * (len(lines) > 1)} {listed}" if lines else "")
        sides.append(_tag(f"div.{tone if lines else 'plain'}", _tag("b", f"{len(lines):,}"), f" {word}", where))
    return _card(title, verdict(change), _tag("div.sides", *sides))


def _bars(bars: Sequence[tuple[str, float, str]], tone: str) -> _Html:
    cells = (
        (_tag("span", name), _tag("span.bar", _tag("i", style=f"width:{share:.2%}")), _tag("span.count", figure))
        for name, share, figure in bars
    )
    return _tag(f"div.bars.{tone}", *(cell for row in cells for cell in row))


def _label_cards(run: Run) -> Iterator[_Html]:
    for column, pairs in run.confusion.items():
        labels, title = sorted({label for pair in pairs for label in pair}), f"Labels in {text(column, 60)}"
        if len(labels) <= _LARGEST_MATRIX:
            yield _card(title, "Each row is an expected label, and each column an answer.", _matrix(labels, pairs))
        elif confused := run.confused(column)[:_CONFUSED_SHOWN]:
            bars = [(f"{expected} → {got}", times / confused[0][2], f"{times:,}") for expected, got, times in confused]
            yield _card(title, "The commonest mistakes, as expected → got.", _bars(bars, "bad"))


def _matrix(labels: list[str], pairs: Counter[tuple[str, str]]) -> _Html:
    rows = [_tag("tr", _tag("td"), *(_tag("th", label, scope="col") for label in labels))]
    for expected in labels:
        if total := sum(pairs[expected, got] for got in labels):
            cells = (
                _tag(f"td.{'good' if got == expected else 'bad'}", f"{times:,}", style=f"--share:{times / total:.2f}")
                if (times := pairs[expected, got])
                else _tag("td.none", "0")
                for got in labels
            )
            rows.append(_tag("tr", _tag("th", expected, scope="row"), *cells))
    return _tag("div.scrolls", _tag("table", *rows))


def _failures(run: Run) -> _Html:
    if not run.failures:
        return _card("Failing rows", "None.")
    rows, broken = run.failures[:FAILURES_SHOWN], set(run.since_last.broken if run.since_last else ())
    note = "Open a row to see its prompts."
    if len(rows) < len(run.failures):
        note += f" These are the first {len(rows):,} of {len(run.failures):,}; --format json lists them all."
    kinds = {"": "All", "wrong": "Wrong answers", "error": "Errors", "broken": "Broken since the last run"}
    filters = _tag(
        "div.filters",
        _tag("input", type="search", placeholder="Filter by any text", aria_label="Filter by any text"),
        _tag("select", *(_tag("option", name, value=kind) for kind, name in kinds.items()), aria_label="Kind of row"),
        _tag("output.soft"),
    )
    head = _tag("div.heading", *(_tag("span", name) for name in ("Line", "Input", "Expected", "Got")))
    listed = _tag("div.rows", head, *(_failure(run, row, row.line in broken) for row in rows))
    return _tag("div.failures", _card("Failing rows", note, filters, listed))


def _failure(run: Run, row: Row, is_broken: bool) -> _Html:
    expected, got = ("\n".join(side) for side in zip(*mistakes(row, 200), strict=True))
    badges = ["broken"] * is_broken + [f"score {row.score:.2f}"] * (row.score > 0)
    summary = _tag(
        "summary",
        _tag("span.line", str(row.line)),
        _tag("span", run.input_of(row, 200), *(_tag("span.badge", badge) for badge in badges)),
        _tag("span.expected", expected),
        _tag("span.got", got),
    )
    blocks = [("Case", "\n".join(f"{text(name, 60)}: {text(cell, _LONGEST, name)}" for name, cell in row.case.items()))]
    for prompt, answer, by_judge in row.asks:
        names = ("Judge's prompt", "Judge's answer") if by_judge else ("Prompt", "Answer")
        blocks += zip(names, (text(prompt, _LONGEST), text(answer, _LONGEST)), strict=True)
    if row.error is not None:
        detail = row.error.diagnostic.detail if isinstance(row.error, NolaError) else ""
        blocks.append(("Error", text(f"{error_text(row.error)}\n{detail}".strip(), _LONGEST)))
    elif not row.asks or row.asks[-1].by_judge or len(row.asks) > 1:
        blocks.append(("Result", text(row.got, _LONGEST)))
    opened = _tag("div.opened", *(_tag("div", _tag("h4", name), _tag("pre", body)) for name, body in blocks if body))
    kinds = ("wrong" if row.error is None else "error") + " broken" * is_broken
    return _tag("details", summary, opened, data_kinds=kinds)
