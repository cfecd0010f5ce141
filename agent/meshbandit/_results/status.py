"""What a live agent says about its site, and about one experiment."""

from typing import Annotated

from msgspec import Struct

from meshbandit._results.answer import Answer, SiteRequests, doc
from meshbandit._results.counts import Counts
from meshbandit._results.flat import Flat


class NeighbourStatus(Struct, frozen=True):
    """The link to a neighbour."""

    connected: bool
    silent_seconds: float


class OwnEvidence(Flat, frozen=True, kw_only=True):
    """This site's part in a ``SharesAndGaps``."""

    requests_here: Annotated[SiteRequests, doc("What the mesh made of them. For split.")]
    means_here: Annotated[dict[str, float | None], doc("By arm, at this site. For split.")]


class ExperimentStatus(Flat, frozen=True, kw_only=True):
    """The mesh's answer as this site knows it, and this site's own counts."""

    experiment: str
    epoch: Annotated[int | None, doc("Null until all sites have joined.")]
    rounds: int
    answer: Answer
    evidence_age_seconds: Annotated[float, doc("The age of the newest evidence.")]
    waiting_for: Annotated[str | None, doc("What the mesh waits for, in words.")]
    waiting_for_sites: Annotated[list[str], doc("The sites that it waits for.")]
    choices: int
    counted: Annotated[int, doc("Settled choices whose reward went to the policy.")]
    uncounted: Annotated[int, doc("The other choices that no longer wait.")]
    pending: Annotated[int, doc("Choices that wait for a reward.")]
    keys: Annotated[int, doc("Keys that this site remembers.")]
    held_out: Annotated[int, doc("Requests that the rollout gave the control, since the start.")]
    shared_keys: Annotated[dict[str, float], doc("Keys with a large share of recent requests.")]
    counts: Counts
    own_evidence: OwnEvidence | None = None
    reward_window: Annotated[float | None, doc("In seconds. Null means for ever.")]
    sticky_for: Annotated[float | None, doc("In seconds. Null means while it is undecided.")]
    alarms: Annotated[dict[str, list[str]], doc("The arms that each kind of warning names.")]


class LiveStatus(Flat, frozen=True, kw_only=True):
    """In a mesh with no default experiment, naming none gives only what concerns the site."""

    status: Annotated[
        str, doc("running, ending, complete, failed, interrupted, evicted or removed.")
    ]
    site: str | None
    experiments: Annotated[list[str], doc("All that this site answers for, ended ones too.")]
    lost_writes: Annotated[int, doc("Writes that the journal was found to have lost.")]
    unmatched_events: Annotated[
        dict[str, int], doc("By name, those that no experiment took since the agent started.")
    ]
    ignored_tickets: Annotated[
        dict[str, int], doc("Since the agent started: forged, stale, foreign or refused.")
    ]
    neighbours: dict[str, NeighbourStatus]
    experiment: ExperimentStatus | None = None
    warnings: list[str]
