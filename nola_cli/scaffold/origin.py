"""Where this copy of Nola was installed from. It is not published, so its bare name could install anything."""

import json
from importlib import metadata
from urllib.parse import urlsplit

NAME = "nola-lang"


def own_requirement() -> str | None:
    """A requirement that installs this same Nola, or None if the installer left no record of its source."""
    try:
        record = metadata.distribution(NAME).read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        return None
    if not record:
        return None
    origin = json.loads(record)
    url = _without_credentials(origin["url"])
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f"{NAME} @ {url}"


def _without_credentials(url: str) -> str:
    """Drop the user, the password and the query, since a token may be any of them. SSH needs its user's name."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    if parts.scheme == "ssh" and parts.username:
        host = f"{parts.username}@{host}"
    return f"{parts.scheme}://{host}{parts.path}"
