"""What a scenario is used for, which decides its defaults and the settings that it may have."""

from enum import Enum, auto

from meshbandit._base import InputError
from meshbandit._config import TEXT_SETTINGS, TableSettings, flag, require_companions
from meshbandit_coordinator._settings import (
    BUILT_IN,
    EXPERIMENT_SETTINGS,
    SETTINGS,
    TABLES,
    Scenario,
)

_MEASURING = ("pull", "exec")
# An agent has these settings too, where they need other flags.
_NEEDS = {
    **{name: TABLES for name in TableSettings.__struct_fields__ if name not in TEXT_SETTINGS},
    **dict.fromkeys(_MEASURING, ("arm_names",)),
}


class Use(Enum):
    """Where the rewards come from, and whether there is a horizon."""

    MEANS = auto()  # They are drawn around a table's means, or the built-in ones.
    LOG = auto()  # The coordinator has a table of rewards or counts.
    LOGS_AT_SITES = auto()
    MEASURED = auto()
    MEASURED_LIVE = auto()
    SERVED = auto()  # Applications ask for choices, and report rewards.
    IDLE = auto()  # A live mesh whose experiments are all started later.

    @classmethod
    def of(cls, scenario: Scenario) -> "Use":
        mesh, given = scenario.mesh, scenario.given
        measures = any(name in given for name in _MEASURING)
        if mesh.live and "arm_names" not in given:
            return cls.IDLE
        if mesh.live:
            return cls.MEASURED_LIVE if measures else cls.SERVED
        if "arm_names" in given:
            return cls.MEASURED if measures else cls.LOGS_AT_SITES
        return cls.LOG if "rewards" in given or "counts" in given else cls.MEANS

    def if_measured(self) -> "Use":
        """Agents that are started by hand may turn out to measure, unknown to the scenario."""
        return {Use.SERVED: Use.MEASURED_LIVE, Use.LOGS_AT_SITES: Use.MEASURED}.get(self, self)

    @property
    def is_live(self) -> bool:
        return self in (Use.MEASURED_LIVE, Use.SERVED, Use.IDLE)

    @property
    def has_rewards_at_sites(self) -> bool:
        return self not in (Use.MEANS, Use.LOG, Use.IDLE)

    @property
    def may_have_log(self) -> bool:
        """An agent with a log of its own may join others that measure."""
        return self in (Use.LOG, Use.LOGS_AT_SITES, Use.MEASURED)


def require_one_use(scenario: Scenario) -> None:
    """Refuse settings that contradict one another, and any that nothing would use."""
    mesh = scenario.mesh
    given = {name for name, value in scenario.given.items() if value is not False}
    sources = [name for name in (*TABLES, "arm_names") if name in given]
    if len(sources) > 1:
        raise InputError(f"{' and '.join(map(flag, sources))} each say what the arms are; give one")
    if mesh.live and not sources:
        if early := sorted(given.intersection(EXPERIMENT_SETTINGS)):
            raise InputError(
                f"{flag(early[0])} is a setting of an experiment, and there is none without"
                " --arm-names; give it to `meshbandit experiment start`"
            )
        if given.intersection(_MEASURING):
            raise InputError("--pull and --exec need --arm-names")
        given.add("arm_names")  # They come with `experiment start`.
    elif not sources:
        given.add(BUILT_IN)
    require_companions(given, SETTINGS, _NEEDS)
    if mesh.durable and not (mesh.state or (mesh.live and mesh.state is None)):
        raise InputError("--durable is used only with --state")
    if mesh.live and "horizon" in given:
        raise InputError("a live run has no --horizon; end it with meshbandit stop")
