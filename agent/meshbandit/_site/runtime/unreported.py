"""Keeps a site's last counts in a file, when the results of its run may lack them."""

import json
from pathlib import Path

from meshbandit._base.system import log, write_private
from meshbandit._site.core import SiteCore, live_status


def keep_unreported_counts(core: SiteCore, folder: Path | None, now: float) -> bool:
    """Call it before the journal is cleared. True if a file was written."""
    if not (folder and core.experiments and core.has_unreported_counts):
        return False
    tracked = core.experiments.tracked.values()
    statuses = {each.config.name: live_status(core, each, None, now) for each in tracked}
    path = folder / f"unreported-{core.experiments.mesh.run}.json"
    write_private(path, json.dumps(statuses, indent=2) + "\n")
    log.warning("a result may lack this site's last counts, which are now in %s", path)
    return True
