"""The status page, and the history that its charts show."""

from meshbandit._frontends.http.page.document import document
from meshbandit._frontends.http.page.progress import Progress

__all__ = ["Progress", "document"]
