"""An agent's flags, declared once for ``meshbandit agent``, ``meshbandit-agent`` and ``join``."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal

from meshbandit._base import InputError
from meshbandit._config.declaration import SOCKETS, about, flag, require_companions, settings_of
from meshbandit._config.tables import TableSettings

Feed = Literal["coordinator", "file", "measured", "live"]
"""Where an agent's rewards come from."""

# The flags that give an agent rewards of its own.
_FEEDS: dict[str, Feed] = {
    "rewards": "file",
    "counts": "file",
    "pull": "measured",
    "exec": "measured",
    "http": "live",
}
_MEASURED = ("pull", "exec")
_SERVED = ("http",)


# fmt: off
class SiteSettings(TableSettings, frozen=True, kw_only=True):
    """The settings that mean the same in a scenario as on an agent's command line."""

    pull: Annotated[str, about(
        "Rewards", "MODULE:FUNCTION", "Measure arms by calling function(site, arm).",
        ("run",))] | None = None
    exec: Annotated[str, about(
        "Rewards", "COMMAND", "Measure arms with a command that gets MESHBANDIT_SITE and"
        " MESHBANDIT_ARM and prints the reward last. No shell is used.", ("run",))] | None = None
    pull_timeout: Annotated[float, about(
        "Rewards", "SECONDS", "How long one measurement may take.", ("run",), needs=_MEASURED,
        gt=0, le=1e9)] = 60.0
    pull_retries: Annotated[int, about(
        "Rewards", "N", "How often a failed measurement is tried again.", ("run",),
        needs=_MEASURED, ge=0, le=1_000)] = 3
    skip_failing_arms: Annotated[bool, about(
        "Rewards", None, "When an arm's retries are used up, give it the worst value and go on.",
        ("run",), needs=_MEASURED)] = False

    durable: Annotated[bool, about(
        "Recovery", None, "Sync the journal to disk before any answer, to survive a power cut. On"
        " for a sidecar and a live coordinator. An agent inside an application otherwise syncs"
        " every second, and before it sends.", SOCKETS, in_join=True, has_no=True)] | None = None
    trace: Annotated[bool, about(
        "Run", None, "Each agent logs the messages it sends, as JSON lines.", SOCKETS,
        in_join=True)] = False


class AgentFlags(SiteSettings, frozen=True, kw_only=True):
    """What a user can tell one agent. None leaves a choice to the coordinator."""

    join: Annotated[str, about(
        "Joining", "URL", "The coordinator's address, tcp://HOST:PORT.")]
    site: Annotated[str, about(
        "Joining", "NAME", "The site to serve; else the first free one.",
        in_join=True)] | None = None
    token_file: Annotated[Path, about(
        "Joining", "FILE", "File with the join token; else MESHBANDIT_TOKEN is used.",
        in_join=True)] | None = None
    coordinator_key: Annotated[str, about(
        "Joining", "KEY", "The coordinator's key, as `meshbandit key` prints it; else"
        " MESHBANDIT_COORDINATOR_KEY. Without either, the first key that is met is"
        " trusted, and an agent pins it.", in_join=True)] | None = None
    bind: Annotated[str, about(
        "Joining", "URL", "Where to listen for neighbours; by default a free port.",
        in_join=True)] | None = None
    advertise: Annotated[str, about(
        "Joining", "URL", "Where others reach this process.", in_join=True)] | None = None
    outbound_only: Annotated[bool, about(
        "Joining", None, "Only dial, as from behind NAT.", in_join=True)] = False
    join_timeout: Annotated[float, about(
        "Joining", "SECONDS", "How long to wait for a coordinator; 0 for ever.",
        in_join=True, ge=0)] = 300.0

    rewards: Annotated[Path, about(
        "Rewards", "FILE", "This site's logged rewards: a row per reward.")] | None = None
    counts: Annotated[Path, about(
        "Rewards", "FILE", "This site's successes and trials for each arm.")] | None = None
    range: Annotated[str, about(
        "Rewards", "LOW:HIGH", "Refuse a run whose range of rewards is not this one.",
        in_join=True)] | None = None
    minimize: Annotated[bool, about(
        "Rewards", None, "Refuse a run in which larger rewards are better.", in_join=True)] = False
    clip: Annotated[bool, about(
        "Rewards", None, "Move a value outside the range to its nearer end here, or refuse it."
        " Without either, as the coordinator says.",
        needs=tuple(_FEEDS), in_join=True, has_no=True)] | None = None

    http: Annotated[str, about(
        "Live", "[HOST:]PORT", "Serve live choices over HTTP here.")] | None = None
    http_token_file: Annotated[Path, about(
        "Live", "FILE", "File with the bearer token; else MESHBANDIT_HTTP_TOKEN. Required beyond"
        " loopback.", needs=_SERVED)] | None = None
    reward_window: Annotated[float, about(
        "Live", "SECONDS", "How long a choice waits for its reward here. Without it, as the"
        " coordinator says.", needs=_SERVED, in_join=True, gt=0)] | None = None
    default_reward: Annotated[float | Literal["skip"], about(
        "Live", "X", "What a missing reward counts as here, or skip. Without it, as the"
        " coordinator says.", needs=_SERVED, in_join=True)] | None = None
    sticky_for: Annotated[float, about(
        "Live", "TIME", "How long a key keeps its choice here. Without it, as the coordinator"
        " says.", needs=_SERVED, in_join=True, gt=0)] | None = None
    decision_log: Annotated[Path, about(
        "Live", "DIR", "Write a JSON line here for each settled choice.",
        needs=_SERVED, in_join=True)] | None = None

    state: Annotated[Path, about(
        "Recovery", "DIR", "Keep a journal here, so that the agent can crash and resume. When"
        " live, a folder for the mesh and site under XDG_STATE_HOME unless given.",
        in_join=True, has_no=True)] | Literal[""] | None = None

    private: Annotated[bool, about(
        "Run", None, "Take part only in private experiments, whatever the coordinator says.",
        in_join=True)] = False
    policy: Annotated[str, about(
        "Run", "MODULE:CLASS", "Allow the run to use this policy of your own.")] | None = None
    out: Annotated[Path, about(
        "Run", "DIR", "Folder for the trace.", in_join=True)] = Path()
# fmt: on

    def __post_init__(self) -> None:
        if self.outbound_only and (self.bind or self.advertise):
            raise InputError(
                "--outbound-only listens nowhere, so it takes no --bind or --advertise"
            )
        if self.durable and self.state == "":
            raise InputError("--durable needs a journal, so it takes no --no-state")
        for name, path in (("rewards", self.rewards), ("counts", self.counts)):
            if path is not None and self.site is None:
                raise InputError(f"--{name} needs --site, to say whose data it is")
            if path is not None and not path.is_file():
                raise InputError(f"{path}: there is no such file")


AGENT_FLAGS = settings_of(AgentFlags)


def feed_of(given: Collection[str]) -> Feed:
    """Where the rewards come from, by the flags on a command line. Refuses any that do not fit."""
    sources = [name for name in _FEEDS if name in given]
    if len(sources) > 1:
        raise InputError(f"{' and '.join(map(flag, sources))} each give the rewards; use one")
    of_tables = dict.fromkeys(TableSettings.__struct_fields__, ("rewards", "counts"))
    require_companions(given, AGENT_FLAGS, of_tables)
    return _FEEDS[sources[0]] if sources else "coordinator"
