"""One site's masks in one epoch: it exchanges keys with its neighbours, then hides its numbers."""

from importlib import import_module

from msgspec import field

from meshbandit._base import PeerError, RunError
from meshbandit._mesh.masking.fixed_point import Words
from meshbandit._mesh.messages import Assignment, Body, Key
from meshbandit._storage import Schema

LEAST_NEIGHBOURS = 2  # A site's only neighbour would know all its masks.


class MaskKey(Body, tag="mask-key"):
    """The first message on each channel of a private experiment: the sender's public key."""

    key: Key


class MaskState(Schema):
    """What a journal holds of the masks. Nothing here is secret."""

    has_offered: bool = False
    keys: dict[int, bytes] = field(default_factory=dict)  # By neighbour.
    # By series of sums, the label of the latest that this site has masked.
    last_labels: dict[int, tuple[int, ...]] = field(default_factory=dict)


def load_cryptography() -> None:
    """For a process that is about to fork many agents, so that they need not each load it."""
    import_module("meshbandit._mesh.masking.seeds")


class Masks:
    """Shares a seed with each neighbour, and never puts the same masks on two values."""

    def __init__(self, secret: bytes, assignment: Assignment) -> None:
        from meshbandit._mesh.masking.seeds import EpochKey

        self._site, self._neighbours = assignment.site, assignment.neighbours
        self._key = EpochKey(secret, assignment.epoch)
        self.restore(MaskState())

    def restore(self, state: MaskState) -> None:
        self.state = state
        self._seeds = {site: self._key.seed_with(key) for site, key in state.keys.items()}

    def offer(self) -> MaskKey:
        """The message for every neighbour."""
        if len(self._neighbours) < LEAST_NEIGHBOURS:
            raise RunError(
                "the coordinator has given this site fewer than two neighbours in a private"
                " experiment, so masks would hide nothing. It sends no numbers"
            )
        self.state.has_offered = True
        return MaskKey(self._key.public)

    def awaited(self) -> list[int]:
        """The neighbours whose keys have not come."""
        return [site for site in self._neighbours if site not in self._seeds]

    def hear(self, site: int, body: object) -> None:
        """Take a neighbour's first message. If it is no usable key, raise and change nothing."""
        if not isinstance(body, MaskKey):
            raise PeerError("sent a message before its key for masks")
        try:
            self._seeds[site] = self._key.seed_with(body.key)
        except ValueError:
            raise PeerError("sent a key for masks that anyone could guess") from None
        self.state.keys[site] = body.key

    def hide(self, label: tuple[int, ...], words: Words, series: int = 0) -> bytes:
        """This site's part of a sum. All sites give it the same label, which rises in its series.

        The difference of two values under one mask is plain to see. So a caller posts the result
        in the same step, and what is sent again after a loss or a restart is those stored bytes.
        """
        from meshbandit._mesh.masking.seeds import masks_from

        if label <= self.state.last_labels.get(series, ()):
            raise RunError("the masks of one private sum were about to be used twice")
        self.state.last_labels[series] = label
        for site in self._neighbours:
            masks = masks_from(self._seeds[site], label, len(words), series)
            words = words + masks if self._site < site else words - masks
        return words.tobytes()
