"""Writes a site's settled choices as JSON lines, and its periods as small JSON files.

Each line is written exactly once, whenever the process is killed. The journal holds a line until
it has been written, and knows the newest file and its size. Whatever lies past that size was
written just before a crash, and is not written again. The same holds for a power cut if the log is
``durable``: a line is written once the journal has synced it, and let go once the file is synced.
"""

import os
import re
import secrets
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from meshbandit._base import InputError, limits
from meshbandit._base.system import Work, make_folder, sync_file, sync_path, whole_file
from meshbandit._config import ExperimentConfig, Launch
from meshbandit._serving import ChoiceTracker, Line, Outcome, PeriodEnded, PeriodRecord, Profile

_JSON = msgspec.json.Encoder()
_ID = re.compile(rb'^{"id":"(.*?)"', re.MULTILINE)


class Decision(msgspec.Struct, gc=False, omit_defaults=True):
    """One line of the log. docs/serving.md describes it."""

    id: str
    key: str | None
    time: float
    site: str | None
    experiment: str
    epoch: int | None
    period: int | None
    arm: str
    probability: float | None
    reward: float | None
    outcome: Outcome
    counted: bool
    serial: int
    metrics: dict[str, float | None] | None = None
    shifts: dict[str, float] | None = None
    segments: list[str] | None = None


class Author(NamedTuple):
    """Whose choices these are. The tag begins each of the site's ids."""

    site: str | None
    tag: str
    config: ExperimentConfig


class DecisionLog:
    """A folder of logs. Names in it hold no user's text, and several sites may share it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.durable = folder, False
        try:
            make_folder(folder / "periods")
        except OSError as error:
            raise InputError(f"--decision-log {folder}: {error.strerror}") from error

    def write(self, tracker: ChoiceTracker, author: Author, store: Callable[[], None]) -> None:
        """Take all the ``steps`` on this thread. ``store`` must also sync."""
        for work in self.steps(tracker, author, store):
            work()

    def steps(
        self, tracker: ChoiceTracker, author: Author, store: Callable[[], None]
    ) -> Iterator[Work]:
        """Write the oldest part of the tracker's outbox. After an OSError it is still there.

        It gives the work on files, which needs no lock. Sync the journal before that work, so that
        nothing is in the log that a power cut could undo. Stopping midway is as safe as a crash.
        """
        store()
        items, position = tracker.outbox.peek(), tracker.outbox.state
        name, size = position.file, position.size
        has_lines = any(isinstance(item, Line) for item in items)
        if has_lines and (name is None or self._is_finished(name, size)):
            stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
            name, size = f"{stamp}-{author.tag}-{tracker.number}-{secrets.token_hex(2)}.jsonl", 0
            tracker.mark_written(0, name, size)
            store()

        def write_files() -> None:
            nonlocal size
            for item in items:
                if isinstance(item, PeriodEnded):
                    self._write_period(item.period, author)
            if has_lines and name is not None:
                decisions = [_decision(item, author) for item in items if isinstance(item, Line)]
                size = self._append(self.folder / name, size, decisions)

        yield write_files
        tracker.mark_written(len(items), name, size)
        store()

    def _is_finished(self, name: str, size: int) -> bool:
        """Whether a file is full, from an earlier day, or has been taken away."""
        path = self.folder / name
        found = path.stat().st_size if path.exists() else 0
        is_old = not name.startswith(time.strftime("%Y%m%d", time.gmtime()))
        return found < size or (found == size and (is_old or size >= limits.LOG_FILE_BYTES))

    def _append(self, path: Path, size: int, decisions: list[Decision]) -> int:
        # Keys may be personal data, so other users of the machine cannot read them.
        with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o640), "r+b") as file:
            file.seek(size)
            unconfirmed = file.read()
            if unconfirmed:
                intact = unconfirmed.partition(b"\0")[0]  # A power cut can leave a hole.
                whole = intact[: intact.rfind(b"\n") + 1]
                file.truncate(file.seek(size + len(whole)))
                written = set(_ID.findall(whole))
                decisions = [each for each in decisions if each.id.encode() not in written]
            file.write(_JSON.encode_lines(decisions))
            file.flush()
            if self.durable:
                sync_file(file.fileno())
                if not size:  # The file is new, so its name must be synced too.
                    sync_path(path.parent)
            return file.tell()

    def _write_period(self, period: PeriodRecord, author: Author) -> None:
        """The name is the period's own, so writing it twice leaves one file."""
        config = author.config
        metric = (config.launch or Launch.of_reward(config.scale)).metrics[period.metric]

        def name(arm: int) -> str:  # A plan may know of an added arm before this site does.
            return config.arms[arm] if arm < len(config.arms) else f"arm {arm + 1}"

        def exits(arms: dict[int, tuple[int, int]]) -> dict[str, object]:
            return {
                name(arm): {"by": name(by), "requests": count, "over": period.compared.get(arm)}
                for arm, (by, count) in arms.items()
            }

        facts = {
            "site": author.site,
            "experiment": config.name,
            "epoch": period.epoch,
            "period": period.period,
            "metric": metric.name,
            "decides": period.metric == 0,
            "counted": period.counted,
            "first_serial": period.first_serial,
            "shares": {name(arm): share for arm, share in enumerate(period.shares)},
            "guesses": {
                name(arm): metric.scale.from_unit(guess) for arm, guess in enumerate(period.guesses)
            },
            "decided": period.decided,
            "winner": None if period.winner is None else name(period.winner),
            "dropped": exits(period.dropped),
            "settled": exits(period.settled),
            "retired": [name(arm) for arm in config.retired],
            "control": None if config.control is None else name(config.control),
            "harmful": [name(arm) for arm in period.harmful],
            "requests_to_decision": period.requests_to_decision,
            **metric.scale.facts(),
        }
        stem = f"{author.tag}-{config.number}-{period.epoch}-{period.period:06}"
        stem += f"-{period.metric}" if period.metric else ""
        with whole_file(self.folder / "periods" / f"{stem}.json", syncs=self.durable) as file:
            file.write(_JSON.encode(facts).decode() + "\n")


def _decision(line: Line, author: Author) -> Decision:
    chosen, pick, config = line.chosen, line.chosen.pick, author.config
    decision = Decision(
        id=line.id,
        key=chosen.key,
        time=round(chosen.time + chosen.skew, 6),
        site=author.site,
        experiment=config.name,
        epoch=pick.epoch,
        period=pick.period,
        arm=config.arms[pick.arm],
        probability=pick.probability,
        reward=line.value,
        outcome=line.outcome,
        counted=pick.counted and line.outcome in ("rewarded", "defaulted"),
        serial=chosen.serial,
    )
    if line.values is not None and config.launch is not None:
        _add_metrics(decision, line.values, pick.profile or Profile(), config.launch)
    return decision


def _add_metrics(
    decision: Decision, values: list[float | None], profile: Profile, launch: Launch
) -> None:
    metrics = launch.metrics
    decision.metrics = {
        metric.name: decision.reward if value is None else metric.scale.clip(value)
        for metric, value in zip(metrics, values, strict=True)
    }
    decision.shifts = {
        metric.name: metric.scale.from_unit(shift) - metric.scale.from_unit(0.0)
        for metric, shift in zip(metrics, profile.shifts or [0.0] * len(metrics), strict=True)
    }
    decision.segments = [str(launch.segments[place]) for place in profile.segments]
