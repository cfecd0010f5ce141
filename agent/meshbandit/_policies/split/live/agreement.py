"""Keeps one copy of the evidence at every site, and all of them in agreement.

A root may be cut off just after it has counted a period, and the survivors then count that period
without it. So nobody acts on what a root has counted, not even the root, until every member of the
epoch has stored it:

    root  -- Proposal -->  members  -- Receipt -->  root  -- Confirmation -->  members

An epoch begins with the members' inventories, and its first proposal is the newest version among
them. Every member of an epoch holds all that was confirmed in it, so one survivor is enough to
carry that on. This is the replication of Vertical Paxos (Lamport, Malkhi and Zhou 2009), with all
members as the write quorum and the coordinator as the source of configurations.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from meshbandit._base import PeerError
from meshbandit._mesh.links import Channel
from meshbandit._mesh.tree import Tree
from meshbandit._policies.split.live.messages import (
    Claim,
    Confirmation,
    Inventory,
    Proposal,
    ProposalReceipt,
    SharedState,
    Version,
)
from meshbandit._policies.split.live.periods import PeriodOrder, covering
from meshbandit._storage import StoredDict

Copy = Literal["stored", "confirmed"]


class AgreementState(Struct, forbid_unknown_fields=True):
    """How far one epoch's exchange has come at this site."""

    has_sent_inventory: bool = False
    order: PeriodOrder | None = None  # Known from the first proposal on.
    receipts: dict[int, ProposalReceipt] = {}  # The latest from each reporter.
    receipt: ProposalReceipt | None = None  # The latest for this site's whole subtree.


class Agreement:
    """This site's part in the exchange. ``versions`` outlives the epoch, and ``state`` does not."""

    def __init__(self, tree: Tree) -> None:
        self.versions: StoredDict[Copy, Version] = StoredDict("version", Copy, Version)
        self.begin_epoch(tree)

    def begin_epoch(self, tree: Tree) -> None:
        self._tree, self.state = tree, AgreementState()

    @property
    def stored(self) -> SharedState | None:
        """The latest proposal, whether confirmed or not."""
        version = self.versions.get("stored")
        return None if version is None else version.state

    @property
    def confirmed(self) -> SharedState | None:
        """The only state to act on or to show."""
        version = self.versions.get("confirmed")
        return None if version is None else version.state

    @property
    def is_established(self) -> bool:
        """Whether something has been confirmed in this epoch."""
        version = self.versions.get("confirmed")
        return version is not None and version.epoch == self._tree.epoch

    @property
    def is_settled(self) -> bool:
        """Whether this epoch's latest proposal has been confirmed."""
        return self.is_established and self.versions["confirmed"].age == self.versions["stored"].age

    @property
    def is_stored_everywhere(self) -> bool:
        """Whether a proposal is under way that this site's whole subtree has stored."""
        receipt = self.state.receipt
        return (
            receipt is not None and receipt.serial == self._next_serial - 1 and not self.is_settled
        )

    def reporters_inventories(self) -> list[Inventory] | None:
        """They stay at the head of their channels until all have come, and so need no journal."""
        heads = [channel.peek() for channel in self._tree.reporters]
        return heads if all(type(head) is Inventory for head in heads) else None

    def pass_on(self, inventory: Inventory) -> None:
        """Finish with the reporters' inventories, which have been merged into these."""
        for channel in self._tree.reporters:
            channel.consume()
        self._tree.send_up(inventory)
        self.state.has_sent_inventory = True

    def propose(self, state: SharedState, order: PeriodOrder | None = None) -> None:
        """At the root. Only one proposal is under way at a time."""
        self._store(Proposal(Version(self._tree.epoch, self._next_serial, state), order))

    def hear_proposal(self, channel: Channel, proposal: Proposal) -> None:
        tree, version, order = self._tree, proposal.version, proposal.order
        if not (
            channel is tree.upstream
            and self.state.has_sent_inventory
            and version.age == (tree.epoch, self._next_serial)
            and (version.serial == 0) == (order is not None and order.epoch == tree.epoch)
        ):
            raise PeerError("sent a proposal out of turn")
        self._store(proposal)

    def hear_receipt(self, channel: Channel, receipt: ProposalReceipt) -> None:
        # On a directed graph, a reporter may have had a proposal sooner than this site.
        if channel not in self._tree.reporters or receipt.serial > self._next_serial:
            raise PeerError("sent a receipt out of turn")
        self.state.receipts[channel.site] = receipt

    def hear_confirmation(self, channel: Channel, confirmation: Confirmation) -> None:
        if channel is not self._tree.upstream or confirmation.serial != self._next_serial - 1:
            raise PeerError("confirmed a proposal that it has not made")
        self.confirm()

    def acknowledge(self, arms: int, retired: Iterable[int]) -> bool:
        """Tell the parent what the subtree has stored and knows, if that is news."""
        state, tree = self.state, self._tree
        if state.order is None or len(state.receipts) < len(tree.reporters):
            return False
        stored = self.versions["stored"].serial
        receipts = [ProposalReceipt(stored, arms, list(retired)), *state.receipts.values()]
        receipt = ProposalReceipt(
            min(each.serial for each in receipts),
            min(each.arms for each in receipts),
            sorted({arm for each in receipts for arm in each.retired}),
        )
        if receipt == state.receipt:
            return False
        state.receipt = receipt
        tree.send_up(receipt)
        return True

    def awaited(self) -> list[Channel]:
        """The links that an exchange under way is waiting for."""
        state, tree = self.state, self._tree
        if not state.has_sent_inventory:
            return [channel for channel in tree.reporters if channel.peek() is None]
        if self.is_settled:
            return []
        serial = self._next_serial - 1
        behind = [
            channel
            for channel in (tree.reporters if state.order is not None else ())
            if channel.site not in state.receipts or state.receipts[channel.site].serial < serial
        ]
        return behind or ([] if tree.upstream is None else [tree.upstream])

    @property
    def _next_serial(self) -> int:
        return 0 if self.state.order is None else self.versions["stored"].serial + 1

    def _store(self, proposal: Proposal) -> None:
        self.versions.put("stored", proposal.version)
        self.state.order = self.state.order or proposal.order
        self._tree.send_down(proposal)

    def confirm(self) -> None:
        version = self.versions["stored"]
        self.versions.put("confirmed", version)
        self._tree.send_down(Confirmation(version.serial))


def merged(parts: list[Inventory]) -> Inventory:
    """What several subtrees hold between them."""
    versions = [part.newest for part in parts if part.newest is not None]
    claims: dict[int, Claim] = {}
    for part in parts:
        for site, claim in part.claims.items():
            claims[site] = max(claim, claims.get(site, claim))
    return Inventory(
        max(versions, key=lambda version: version.age, default=None),
        covering(span for part in parts for span in part.spans),
        claims,
        max((part.last_masked for part in parts if part.last_masked is not None), default=None),
        max(part.time for part in parts),
    )
