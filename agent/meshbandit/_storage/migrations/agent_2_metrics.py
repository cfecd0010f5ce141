"""From format 2, which had one reward, to a live split that keeps each metric's periods apart."""

from meshbandit._storage.changes import Changes
from meshbandit._storage.migrations.values import read, write

_SAMPLER_CHANGED, _PERIOD_OPENED, _GUESSES = 5, 0, 4


def convert(parts: dict[str, bytes], changes: Changes) -> None:
    """It comes last, and so finds each snapshot and log that it needs in ``changes``."""
    mesh = read(parts["site"]).get("mesh") if "site" in parts else None
    for experiment in (mesh or {}).get("experiments", ()):
        number = experiment.get("number", 0)
        if (name := f"{number}/progress") in parts:
            _learning(parts, name, f"{number}/+inherited ")
        if experiment["policy"].get("name") == "split" and experiment["horizon"] is None:
            _sampler(number, changes)


def _learning(parts: dict[str, bytes], name: str, inherited: str) -> None:
    progress = read(parts[name])
    if masks := progress.get("masks"):
        label = masks.pop("last_label", None)
        masks["last_labels"] = {} if label is None else {0: label}
    if "agreement" in (learner := read(progress["learner"])):
        learner["summing"] = [learner["summing"]]
        if last_sent := learner["handover"].get("last_sent"):
            last_sent.append(0)
        progress["learner"] = write(learner)
    parts[name] = write(progress)
    for part in [part for part in parts if part.startswith(inherited)]:
        key, totals = read(parts.pop(part))
        parts[inherited + write([*key, 0]).hex()] = write([[*key, 0], totals])


def _sampler(number: int, changes: Changes) -> None:
    key = number.to_bytes(4) + b"s"
    if (body := changes.rows.get(key)) is not None and (snapshot := read(body))["sampler"]:
        changes.rows[key] = write(snapshot | {"sampler": write([read(snapshot["sampler"])])})
    if number in changes.logs:
        events = read(changes.logs[number])
        for event in events:
            if event[0] == _SAMPLER_CHANGED and event[1][0] == _PERIOD_OPENED:
                event[1][_GUESSES] = [[event[1][_GUESSES]]]
        changes.logs[number] = write(events)
