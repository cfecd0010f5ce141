"""A coordinator's journal of format 1 or 2.

Format 1 holds neither the names of the sites nor any setting, but only a fingerprint of them. So it
is converted in two steps: when the journal is opened, and when the scenario has been read.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from meshbandit._storage.migrations.scenarios import convert_scenario, earlier_defaults
from meshbandit._storage.migrations.values import (
    Record,
    only,
    read,
    rewritten,
    with_imputed,
    with_relative_weights,
    write,
)

_TUNING = ("name", "delta", "radius", "mixing", "perron_beta", "q")
_ADDED_IN_FORMAT_2 = {"period": 600.0, "min_duration": 0.0, "watch": 0.0, "sigma": None}


def convert_coordinator(parts: Mapping[str, bytes]) -> dict[str, bytes]:
    """The parts of an earlier journal, as far as they can be converted without the scenario."""
    records = {name: rewritten(read(body), _renewed) for name, body in parts.items()}
    return {
        name: write(_experiment(record) if name.startswith("experiment ") else record)
        for name, record in records.items()
    }


def _renewed(record: Record) -> Record:
    if "fingerprint" in record:  # The agents now route around the links that were cut.
        record.pop("cuts", None)
    if "standing" in record:  # The findings of a report.
        record.pop("counted_until", None)
    return with_relative_weights(with_imputed(record))


def _experiment(record: Record) -> Record:
    policy = record["config"]["policy"]
    if policy["name"] == "tally":
        policy["options"].pop("test", None)  # A run that is under way has it in agents' journals.
    if record["settings"] is not None:
        record["settings"] = convert_scenario(record["settings"])
    if row := record.get("overview"):  # That of an ended experiment, which had no control.
        row["verdict"] = f"Ship {row['leader']}" if row["decided"] else "Ended undecided"
    return record


def lacks_scenario(parts: Mapping[str, bytes]) -> bool:
    """Whether these parts must go through ``with_scenario`` before they can be read."""
    return "run" in parts


def defaults_of_journal(given: Mapping[str, Any]) -> dict[str, Any]:
    """What a run in an earlier release had for the settings that were not given."""
    return earlier_defaults(1, given)


def with_scenario(
    parts: Mapping[str, bytes], sites: Sequence[str], config: Record
) -> dict[str, bytes]:
    """Today's parts for a run of format 1, with these sites and this one experiment."""
    run = read(parts["run"])
    new = {"mesh": _mesh(run, sites), "experiment 0": _only_experiment(run, config)}
    for seat in (read(body) for name, body in parts.items() if name.startswith("seat ")):
        if (report := seat.pop("report")) is not None:
            new[f"report 0 {seat['site']}"] = report
        new[f"agent {seat['site']}"] = seat
    kept = {name: parts[name] for name in parts if name.split()[0] not in ("run", "seat")}
    return kept | {name: write(record) for name, record in new.items()}


def _mesh(run: Record, names: Sequence[str]) -> Record:
    epochs, sites = run["epochs"], [{"name": name} for name in names]
    for epoch in reversed(epochs):  # So that the first epoch without a site gives the reason.
        for site in set(range(len(sites))) - set(epoch["members"]):
            sites[site] |= {"membership": "evicted", "reason": epoch["reason"]}
    return {
        **only(run, "run", "fingerprint", "started_at", "folder", "outcome"),
        "sites": sites,
        "revision": len(epochs) + 1,  # Agents take an epoch of format 1 for a revision.
        "has_started": bool(epochs),
    }


def _only_experiment(run: Record, config: Record) -> Record:
    bounds = [*run["epochs"][-1]["earlier_bounds"], None] if run["epochs"] else []
    epochs = [
        {
            **only(epoch, "number", "members", "cuts", "start_slot", "reason"),
            "earlier_error": float(sum(epoch["earlier_bounds"])),
            "error_bound": bound,
        }
        for epoch, bound in zip(run["epochs"], bounds, strict=True)
    ]
    first_arms, started_at = len(config["arms"]), run["started_at"]
    return {"config": config, "started_at": started_at, "first_arms": first_arms, "epochs": epochs}


def earlier_fingerprints(run: Record) -> list[bytes]:
    """Those that an earlier release may have given a run, which Compose also names a folder by.

    ``run`` has the fields of an experiment's configuration, and ``sites``, ``graph`` and ``table``.
    """
    policy = run["policy"]
    if not run["arms"]:  # A live mesh with no experiment yet had the default policy all the same.
        policy = policy | {"name": "tally"}
    tests = ("pairs", "intervals") if policy["name"] == "tally" else ()
    policies = [policy, *(policy | {"options": {"test": test}} for test in tests)]
    return [_fingerprint(run, each) for each in policies]


def _fingerprint(run: Record, policy: Record) -> bytes:
    scale = run["scale"]
    facts = (
        [run[name] for name in ("sites", "arms", "horizon", "seed", "draw")],
        [scale[name] for name in ("low", "high", "minimize")],
        [policy[name] for name in _TUNING],
        [policy[name] for name in ("goal", "tolerance", "interval", "options")],
        run["graph"],
    )
    digest = hashlib.sha256(write(facts))
    for array in run["table"]:
        digest.update(array)
    added = [scale["threshold"], run["paces"], *(policy[name] for name in _ADDED_IN_FORMAT_2)]
    if added != [None, [], *_ADDED_IN_FORMAT_2.values()]:
        digest.update(write(added))
    if run["private"]:
        digest.update(b"private")
    return digest.digest()
