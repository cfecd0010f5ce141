"""How each site of a mesh is doing, as `site list` and the status pages show it."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Struct

from meshbandit._mesh.messages import SiteState
from meshbandit._results.answer import doc


class SiteOverview(Struct, frozen=True):
    """What a site last said of itself."""

    state: Annotated[str, doc("running, failed or leaving; or unreachable, unknown or absent.")]
    release: Annotated[str | None, doc("Of its agent.")] = None
    choices: Annotated[int | None, doc("Served in all. Null where that is private.")] = None
    links_down: Annotated[list[str], doc("The neighbours to which its link is down.")] = []


def site_overview(heard: SiteState | None, names: Sequence[str]) -> SiteOverview:
    """``heard`` is None for a site that was asked, and gave no answer."""
    if heard is None:
        return SiteOverview("unreachable")
    down = [names[site] for site in heard.links_down if site < len(names)]
    return SiteOverview(heard.state, heard.release, heard.choices, down)
