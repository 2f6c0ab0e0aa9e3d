"""The manual's examples run, and its links lead somewhere.

Within one page, the `python` and `pyn` blocks run in order as one program, in an empty folder and offline. A block
whose first line is a comment with a file name is written to that file instead. A `fragment` is only compiled.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from nola_core.compiler import lower

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])
BLOCK = re.compile(r"^( *)(`{3,})(python|pyn)( fragment)?\n(.*?)^\1\2$", re.M | re.S)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    program = []
    for _, _, _, fragment, block in BLOCK.findall(page.read_text("utf-8")):
        code = textwrap.dedent(block)
        lower(code, page.name)
        if named := re.match(r"# ([\w./-]+\.pyn?)\n", code):
            (tmp_path / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / named[1]).write_text(code, encoding="utf-8")
        elif not fragment:
            program.append(code)
    (tmp_path / "page.pyn").write_text("\n".join(program), encoding="utf-8")
    command = [sys.executable, "-m", "nola_cli", "run", "page.pyn"]
    environment = {**os.environ, "NOLA_OFFLINE": "1", "PYTHONUTF8": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode == 0, done.stderr


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|``.*?``|`[^`]*`", "", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
