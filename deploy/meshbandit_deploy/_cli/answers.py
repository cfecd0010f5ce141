"""Shows the coordinator's answer to an operator's command."""

import json
from pathlib import Path
from typing import Any

import msgspec

from meshbandit._base import listing, number
from meshbandit._base.system import log
from meshbandit._mesh.messages import Collected, Done
from meshbandit_deploy._tables import show_table


def show_collected(collected: Collected, *, as_json: bool) -> int:
    """Gives the exit code."""
    from meshbandit_deploy._terminal import finish

    _name_unreached(collected.unreached, "")
    return finish(collected.summary, Path(collected.folder), as_json=as_json)


def show_done(done: Done, *, as_json: bool) -> None:
    is_change = done.experiments is None and done.sites is None
    _name_unreached(done.unreached, "; each follows when it can be reached" if is_change else "")
    for warning in done.warnings:
        log.warning("%s", warning)
    if as_json:
        fields = msgspec.structs.asdict(done)
        unused = () if is_change else ("message", "changed")
        used = {
            name: each for name, each in fields.items() if each is not None and name not in unused
        }
        print(json.dumps(used, indent=2))
    elif done.sites is not None:
        columns = ("site", "state", "release", "choices", "links", "links down")
        show_table(columns, [_site_row(name, each) for name, each in done.sites.items()])
    elif done.experiments is None:
        print(done.message if done.changed else f"{done.message} (nothing had to change)")
    elif done.experiments:
        columns = ("experiment", "verdict", "state", "policy", "requests", "served")
        show_table(columns, [_row(each) for each in done.experiments])
    else:
        print("The mesh has no experiment yet; `meshbandit experiment start` begins one.")


def _row(experiment: dict[str, Any]) -> tuple[str, ...]:
    state, serving = experiment["state"], experiment["serving"]
    return (
        experiment["name"],
        experiment["verdict"],
        state if serving is None else f"{state}, serving {serving}",
        experiment["policy"],
        number(experiment["requests"]),
        number(experiment["served"]),
    )


def _site_row(name: str, site: dict[str, Any]) -> tuple[str, ...]:
    links, down = listing(site["links"], 6), listing(site["links_down"])
    return name, site["state"], site["release"] or "", number(site["choices"]), links, down


def _name_unreached(sites: list[str], consequence: str) -> None:
    if sites:
        log.warning("no answer from %s%s", listing(sites), consequence)
