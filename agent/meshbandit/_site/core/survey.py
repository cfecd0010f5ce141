"""The whole mesh, as one site sees it. Sites say how they are doing only while someone asks."""

from math import inf

from meshbandit._results import SiteOverview, site_overview
from meshbandit._site.core.experiments import Experiments

_SITES_A_SECOND = 20  # Every site passes on every answer, so a large mesh is asked less often.
_MISSED_ANSWERS = 3


class Survey:
    """Asks all sites again and again, for as long as it is being looked at."""

    def __init__(self) -> None:
        self._began_at = self._asked_at = -inf

    def look(
        self, experiments: Experiments, own: int | None, now: float
    ) -> dict[str, SiteOverview]:
        """By name. The first look finds the other sites unknown."""
        router, names = experiments.router, experiments.mesh.sites
        interval = max(router.advert_seconds, len(names) / _SITES_A_SECOND)
        patience = _MISSED_ANSWERS * interval
        if now - self._asked_at > patience:
            self._began_at = now
        if now - self._asked_at >= interval:
            self._asked_at = now
            router.ask_all()

        def overview(site: int) -> SiteOverview:
            route = router.table.latest.get(site)
            if site == own:
                return site_overview(experiments.site_state(), names)
            if router.keys and router.key_of(site) is None:
                return SiteOverview("absent")
            if route is not None and now - route.heard_at <= patience:
                return site_overview(route.advert.state, names)
            return SiteOverview("unreachable" if now - self._began_at > patience else "unknown")

        return {name: overview(site) for site, name in enumerate(names)}
