"""The phases of an experiment at one site, and which may follow which."""

from enum import Enum


class Phase(Enum):
    """Where an experiment stands at a site. It answers live choices in every phase."""

    WAITING = "waiting"  # For its first assignment.
    LEARNING = "learning"
    LEAVING = "leaving"  # Handing in its last totals, as the site is being removed.
    LEFT_OUT = "left out"  # The others go on without this site.
    FAILED = "failed"  # It cannot go on here before a new epoch or a restart.
    CLOSED = "closed"  # Its counts are final.
    ENDED = "ended"  # Its result has been written, and all but the counts forgotten.


OVER = {Phase.CLOSED, Phase.ENDED}
TRANSITIONS = {
    Phase.WAITING: {Phase.LEARNING, Phase.FAILED, *OVER},
    Phase.LEARNING: {Phase.LEARNING, Phase.LEAVING, Phase.LEFT_OUT, Phase.FAILED, *OVER},
    Phase.LEAVING: {Phase.LEFT_OUT, Phase.FAILED, *OVER},
    Phase.LEFT_OUT: {Phase.LEARNING, *OVER},
    Phase.FAILED: {Phase.LEARNING, Phase.LEFT_OUT, *OVER},
    Phase.CLOSED: {Phase.ENDED},
    Phase.ENDED: set(),
}
ACTIVE = {Phase.LEARNING, Phase.LEAVING}
"""The learner may move."""
LINKED = {*ACTIVE, Phase.CLOSED}
"""Its channels are in use. A closed experiment still delivers what it has posted."""
