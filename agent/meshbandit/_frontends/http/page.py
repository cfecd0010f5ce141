"""The status page: one document, which may run its own script and style and nothing else."""

import hashlib
import re
from base64 import b64encode
from importlib.resources import files

from aiohttp import web

from meshbandit._frontends.http.messages import response_of


def status_page() -> web.Response:
    """It holds no data. Its script asks the sidecar for that."""
    page = files(__package__).joinpath("page.html").read_text("utf-8")
    rules = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    for tag, text in re.findall(r"<(script|style)>(.*?)</\1>", page, re.DOTALL):
        digest = b64encode(hashlib.sha256(text.encode()).digest()).decode()
        rules.append(f"{tag}-src 'sha256-{digest}'")
    response = response_of(page.encode(), "text/html; charset=utf-8")
    response.headers["Content-Security-Policy"] = "; ".join(rules)
    return response
