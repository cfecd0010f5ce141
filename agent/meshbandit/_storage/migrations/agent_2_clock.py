"""From format 2, whose times were times of day, to the site's own clock."""

from meshbandit._storage.changes import Changes, Stored
from meshbandit._storage.migrations.values import read, write

_CHOSEN, _SAMPLER_CHANGED, _STARTED, _ALIVE = 0, 5, 8, 9
_PERIOD_OPENED, _PERIOD_CLOSED = 0, 1


def convert(parts: dict[str, bytes], stored: Stored, changes: Changes, now: float) -> None:
    """The clock goes on from the journal's last time. What measured downtime is dropped."""
    if "site" not in parts:
        return
    mesh = read(parts["site"]).get("mesh") or {}
    numbers = [each.get("number", 0) for each in mesh.get("experiments", ())]
    names = [name for number in numbers if (name := f"{number}/progress") in parts]
    times = [time for name in names for time in _learning(parts, name)]
    for number in numbers:
        times += [*_snapshot(number, stored, changes), *_log(number, stored, changes)]
    if "site" not in stored.parts:  # The choices of format 1 have just been dated.
        times.append(now)
    clock = max((time for time in times if time is not None), default=now)
    parts["clock"] = write(float(clock))
    for name in names:
        progress = read(parts[name])
        if "agreement" in (learner := read(progress["learner"])):
            began = learner["plan"]["began"] if learner["plan"] else clock
            learner["clock"] = {"offset": max(0.0, began - clock)}
            parts[name] = write(progress | {"learner": write(learner)})


def _learning(parts: dict[str, bytes], name: str) -> list[float | None]:
    progress = read(parts[name])
    times = [progress["exchanged_at"]]
    progress["stepped_at"] = progress["exchanged_at"]
    if "agreement" in (learner := read(progress["learner"])):
        times.append(learner["reporting"].pop("stored_at", None))
        learner["reporting"].pop("outages", None)
        progress["learner"] = write(learner)
    parts[name] = write(progress)
    return times


def _snapshot(number: int, stored: Stored, changes: Changes) -> list[float | None]:
    key = number.to_bytes(4) + b"s"
    if (body := changes.rows.get(key) or stored.rows.get(key)) is None:
        return []
    snapshot = read(body)
    times = [snapshot.pop("alive_at", None)]
    if "starts" in snapshot:
        snapshot["starts"] = [start[:2] for start in snapshot["starts"]]
    if snapshot["sampler"] is not None:
        periods = read(snapshot["sampler"]).get("periods", {})
        times += [period["closed_at"] for period in periods.values()]
    changes.rows[key] = write(snapshot)
    return times


def _log(number: int, stored: Stored, changes: Changes) -> list[float | None]:
    times: list[float | None] = []
    events = []
    for event in (each for batch in stored.logs.get(number, ()) for each in read(batch)):
        if event[0] == _ALIVE:
            times.append(event[1])
            continue
        if event[0] == _CHOSEN:
            times.append(event[3])
        elif event[0] == _STARTED:
            times.append(event[2])
            del event[2:4]
        elif event[0] == _SAMPLER_CHANGED and event[1][0] in (_PERIOD_OPENED, _PERIOD_CLOSED):
            times.append(event[1][-1])
            if event[1][0] == _PERIOD_CLOSED:
                event[1] += [event[1][-1], 0.0]
        events.append(event)
    if number in stored.logs:
        changes.cleared_logs.append(number)
        changes.logs[number] = write(events)
    return times
