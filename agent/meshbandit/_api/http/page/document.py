"""The status page: one document, which may run its own script and style and nothing else."""

import hashlib
from base64 import b64encode
from functools import cache
from importlib.resources import files

from meshbandit._results import briefing_style


@cache
def document() -> tuple[bytes, str]:
    """The page, and its content security policy. It holds no data: its script asks for that."""
    folder = files(__package__)
    page = folder.joinpath("page.html").read_text("utf-8")
    rules = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    # These go inside the page, since a browser would fetch them without the token.
    style, script = (folder.joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    for tag, text in ("style", style + briefing_style()), ("script", script):
        page = page.replace(f"<{tag}></{tag}>", f"<{tag}>{text}</{tag}>")
        digest = b64encode(hashlib.sha256(text.encode()).digest()).decode()
        rules.append(f"{tag}-src 'sha256-{digest}'")
    return page.encode(), "; ".join(rules)
