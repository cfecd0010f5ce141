"""The status page, and the history that its charts show."""

from meshbandit._api.http.page.document import document
from meshbandit._api.http.page.progress import ExperimentProgress, GapHistory

__all__ = ["ExperimentProgress", "GapHistory", "document"]
