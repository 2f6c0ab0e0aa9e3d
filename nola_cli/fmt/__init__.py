"""The formatter. Only cli.py writes a user's file. Each name loads on first use, so a cached run needs no LibCST.

source ─ tree ─ layout ⇄ ruff ─ settled? ─ the same meaning? ─ result
"""

from typing import TYPE_CHECKING

from nola_core import lazy_exports

if TYPE_CHECKING:
    from nola_cli.fmt.sources import format_source as format_source
    from nola_cli.fmt.sources import format_sources as format_sources
else:
    __getattr__ = lazy_exports(globals(), {"sources": "format_source format_sources"})
