"""What commands share. One that must wait is a generator, which is resumed on every tick.

Nothing about a waiting command is stored. It stores its change first, and whoever sent it repeats
it until it is answered, so a coordinator that was killed merely begins it again.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from meshbandit._base import InputError, RunError, listing, position_of, suggestion
from meshbandit._config import DEFAULT_EXPERIMENT
from meshbandit._mesh.messages import Collected
from meshbandit_coordinator._membership import Mesh, MeshExperiment, Outcome, Records
from meshbandit_coordinator._session import PATIENT_POLL_SECONDS, Session, StatusPoll

_T = TypeVar("_T")
Steps = Generator[None, None, _T]

_MOST_POLLS = 3  # A change can lead to further ones, such as a site's return.


class ResultStore(Protocol):
    """Where results are kept. ``lacking`` says, by site, why its counts may be incomplete."""

    def summarise(self, experiment: MeshExperiment) -> dict[str, Any]:
        """An experiment's summary, which is not written."""

    def write(
        self,
        mesh: Mesh,
        experiment: MeshExperiment | None,
        outcome: Outcome | None,
        lacking: dict[str, str],
    ) -> Collected:
        """Write an experiment's result, or that of a mesh with no default one. Raises RunError."""

    def amend(self, collected: Collected) -> None:
        """Write a summary that was read and then changed. Raises RunError."""

    def read(self, experiment: MeshExperiment) -> Collected:
        """The result of an experiment that has ended. Raises RunError."""


@dataclass
class CommandContext:
    """What every command works with."""

    session: Session
    records: Records
    results: ResultStore
    now: float  # Kept up to date while a command waits.

    @property
    def mesh(self) -> Mesh:
        return self.session.mesh

    def poll(self, sites: set[int] | None = None) -> Steps[StatusPoll]:
        poll = self.session.agents.poll(self.now, PATIENT_POLL_SECONDS, sites)
        while not poll.is_over:
            yield
        return poll

    def pause(self, seconds: float) -> Steps[None]:
        until = self.now + seconds
        while self.now < until:
            yield

    def unreached(self, answered: set[int]) -> list[str]:
        """An invited site has no agent yet, and a removed one owes no answer."""
        return [
            site.name
            for number, site in enumerate(self.mesh.record.sites)
            if number not in answered and site.membership not in ("invited", "removed")
        ]

    def wait_until_in_force(self) -> Steps[list[str]]:
        """Wait for the sites that can be reached to follow the mesh, and name the others."""
        for _ in range(_MOST_POLLS):
            revision = self.mesh.record.revision
            poll = yield from self.poll()
            if revision == self.mesh.record.revision:
                break
        return self.unreached(poll.answered)

    def wait_for_removal(self) -> Steps[None]:
        """Until no site is leaving, so that a change is checked against the graph that stays."""
        while self.session.sites.is_removing:
            yield

    def require_changeable(self, *, needs_all_sites: bool = False) -> Steps[None]:
        """Only a live mesh can change.

        A change that gives a name its number ``needs_all_sites``, or it might give one twice.
        """
        if self.session.ends_when_finished:
            raise InputError(
                "only a mesh that `meshbandit coordinator --live` began can be changed"
            )
        unheard = yield from self.catch_up()
        if unheard and needs_all_sites:
            raise RunError(
                f"{listing(map(self.mesh.name_of, unheard))} may hold a change that the coordinator"
                " lacks, and has not answered it since it started. Try again when that site is back"
                " or has been evicted, or go on without it by `meshbandit site remove`"
            )

    def catch_up(self) -> Steps[list[int]]:
        """Give each site the chance to show that the journal is old, and name those that cannot."""
        if unheard := self.session.agents.unheard():
            yield from self.poll(set(unheard))
        return self.session.agents.unheard()

    def find_experiment(self, name: str) -> MeshExperiment | None:
        """Under any Unicode form of its name."""
        names = list(self.mesh.experiments)
        place = position_of(name, names)
        return None if place is None else self.mesh.experiments[names[place]]

    def experiment(self, name: str | None) -> MeshExperiment:
        name, known = DEFAULT_EXPERIMENT if name is None else name, self.mesh.experiments
        if (found := self.find_experiment(name)) is None:
            advice = (
                suggestion(name, known) if known else "`meshbandit experiment start` begins one"
            )
            raise InputError(f"the mesh has no experiment {name!r:.220}; {advice}")
        return found
