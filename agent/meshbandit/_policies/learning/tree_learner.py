"""A learner that works in rounds: the sites' parts go up the tree, and a verdict comes down."""

from abc import abstractmethod
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray

from meshbandit._base import Count, PeerError
from meshbandit._mesh.links import Channel
from meshbandit._mesh.messages import Body
from meshbandit._mesh.tree import BlockLayout, PartialSum, add_sums
from meshbandit._policies.learning.learner import Host, Learner
from meshbandit._storage import Schema


class RoundTotals(Body):
    """Up: the sum over the sender's subtree. None if some site there could not finish the round."""

    round: Count
    sum: PartialSum | None


Up = TypeVar("Up", bound=RoundTotals)
Down = TypeVar("Down", bound=Body)


class Gathered(Schema, Generic[Up]):
    """What a site has of the current round's sum."""

    heard: dict[int, Up] = {}  # By reporter.  # noqa: RUF012
    has_reported: bool = False


class TreeLearner(Learner, Generic[Up, Down]):
    """Subclasses say what is summed and what follows from it, and store ``gathered``."""

    up: type[Up]
    down: type[Down]

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.bodies = self.up | self.down
        self.gathered: Gathered[Up] = Gathered()

    @property
    def round(self) -> int:
        """Names the current sum. It rises with each round."""
        return self.steps

    @abstractmethod
    def layouts(self) -> list[BlockLayout]:
        """Of the current round's sum."""

    @abstractmethod
    def sample(self) -> bool | None:
        """Work on this site's own part, and say whether that moved. None once it is ready."""

    @abstractmethod
    def own_part(self) -> PartialSum | None: ...

    def totals(self, sum: PartialSum | None) -> Up:
        """The message for the parent."""
        return self.up(self.round, sum)

    def fits_totals(self, totals: Up) -> bool:
        """What there is to check of a reporter's message, besides its round and its sum."""
        return totals.sum is not None

    @abstractmethod
    def judge(self, totals: Up, *blocks: NDArray[Any]) -> Down:
        """At the root, given the numbers of the whole sum if there is one."""

    @abstractmethod
    def fits_verdict(self, verdict: Down) -> bool: ...

    @abstractmethod
    def follow(self, verdict: Down) -> Down:
        """Act on the verdict, and give it as the listeners are to get it."""

    def advance(self) -> bool:
        if any([self._hear(channel) for channel in self.awaited()]):  # noqa: C419
            return True
        if self.gathered.has_reported:
            return False
        if (has_moved := self.sample()) is not None:
            return has_moved
        if self.awaited():
            return False
        self._report()
        return True

    def awaited(self) -> list[Channel]:
        tree, gathered = self.host.tree, self.gathered
        if gathered.has_reported and tree.upstream is not None:
            return [tree.upstream]
        return [channel for channel in tree.reporters if channel.site not in gathered.heard]

    def _hear(self, channel: Channel) -> bool:
        if (body := channel.peek()) is None:
            return False
        try:
            if self.gathered.has_reported:
                self._hear_verdict(body)
            else:
                self._hear_totals(channel.site, body)
        except PeerError as error:
            self.host.reject(channel, str(error))
            return False
        channel.consume()
        return True

    def _hear_totals(self, site: int, body: Body) -> None:
        if not (isinstance(body, self.up) and body.round == self.round and self.fits_totals(body)):
            raise PeerError("sent totals that do not fit the round")
        if body.sum is not None:
            self.host.tree.check(body.sum, self.layouts())
        self.gathered.heard[site] = body

    def _hear_verdict(self, body: Body) -> None:
        if not (isinstance(body, self.down) and self.fits_verdict(body)):
            raise PeerError("sent a verdict that does not fit the run")
        self._end_round(body)

    def _report(self) -> None:
        tree, layouts, own = self.host.tree, self.layouts(), self.own_part()
        heard = self.gathered.heard
        parts = {site: each.sum for site, each in heard.items() if each.sum is not None}
        sum = None
        # With zeros in place of a part, the root could read the sum of the sites that did finish.
        if own is not None and len(parts) == len(heard):
            parts[tree.site] = tree.hide((self.round,), own, layouts)
            sum = add_sums(part for _, part in sorted(parts.items()))
        totals = self.totals(sum)
        if tree.is_root:
            self._end_round(self.judge(totals, *(() if sum is None else tree.reveal(sum, layouts))))
        else:
            tree.send_up(totals)
            self.gathered = Gathered(has_reported=True)

    def _end_round(self, verdict: Down) -> None:
        self.host.tree.send_down(self.follow(verdict))
        self.gathered = Gathered()
        self.steps += 1
        self.host.message_counts.rounds += 1
