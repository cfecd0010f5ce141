"""Says why no arm is being dropped or certified, and what to do about it."""

from meshbandit._base import Hold, counted, time_text
from meshbandit._mesh.messages import Estimates
from meshbandit._results.setup import Setup

_PAUSED = "the experiment is paused, and everyone gets the control until `experiment resume`"
# What was left out, and the way to have it counted.
_LEFT_OUT = {
    "range": ("values outside --range", "widen --range"),
    "late": ("rewards that came after their window", "use a longer --reward-window"),
    "further": ("further rewards of choices that had one", "use a --metric that adds them up"),
    "elsewhere": (
        "rewards that keys earned while `among` showed them another arm",
        "give such requests an experiment of their own",
    ),
    "timeout": ("measurements that timed out", "raise --pull-timeout and --range"),
    "unread": (
        "rows of the log that the run did not reach",
        "use --policy split, which counts all",
    ),
    "missing": ("rewards that are missing", "report every outcome, or set --default-reward"),
    "limit": (
        "requests past a site's limit on keys or waiting choices",
        "keep a journal at every site",
    ),
}


def held(setup: Setup, view: Estimates | None) -> list[str]:
    """The ``held`` of a status or a result."""
    waits = (Hold("minimum"),) if setup.policy.min_duration else ()
    sentences = [_sentence(setup, hold) for hold in (waits if view is None else view.holds)]
    return [_PAUSED, *sentences] if setup.is_paused else sentences


def _sentence(setup: Setup, hold: Hold) -> str:
    """A private experiment names neither the site nor the arms of one site's objection."""
    policy, arms, sites, strata = setup.policy, setup.arms, setup.sites, setup.strata
    metric = setup.metrics[min(hold.metric, len(setup.metrics) - 1)]
    arm = "an arm" if hold.arm is None else arms[hold.arm]
    rival = "another" if hold.rival is None else arms[hold.rival]
    place = "" if hold.site is None or hold.site >= len(sites) else f" at {sites[hold.site]}"
    match hold.cause:
        case "minimum":
            return (
                f"--min-duration asks for {time_text(policy.min_duration)} of real traffic,"
                f" and the evidence has {time_text(round(hold.seconds, 1))} so far"
            )
        case "alone":
            return f"{arm} is the only arm that is not retired, so there is nothing to compare"
        case "unproven":
            return f"{arm} is not yet shown to be within the margin of the guardrail {metric.name}"
        case "clipped":
            return (
                f"{arm} is within the margin of the guardrail {metric.name} only because values"
                f" outside its range {metric.scale} were clipped."
                f" {_advice(setup, 'widen that range', is_clipped=True)}"
            )
        case "delayed":
            return (
                f"{arm} is within the margin of the guardrail {metric.name} only because events"
                " that came after its window do not count."
                f" {_advice(setup, 'use a longer window')}"
            )
        case "thin":
            site = hold.site or 0
            names = strata[site] if site < len(strata) else ()
            name = names[hold.stratum] if hold.stratum < len(names) else ""
            within = f" with {name}" if name else ""
            return (
                f"{arm} has only {counted(hold.visitors, 'visitor')}{place}{within}, too few for"
                " the weight that they carry. Get more there, or leave them out with --ignore."
                " With --weights traffic, a small site has a small weight"
            )
        case "contradicted":
            return (
                f"the recent rewards of {arm}{place} contradict its earlier ones, and"
                f" {policy.name} assumes no change. Start again with --policy split, which"
                " allows for it"
            )
    what, remedy = _LEFT_OUT[hold.cause]
    return (
        f"{what}{place} are not in the evidence, and with them {rival} may be better than {arm}."
        f" {_advice(setup, remedy, is_clipped=hold.cause == 'range')}"
    )


def _advice(setup: Setup, remedy: str, *, is_clipped: bool = False) -> str:
    if not setup.is_logged:
        return f"If this lasts, start again and {remedy}"
    if is_clipped:
        return f"If they are mistakes, correct them in the log. If they are real, {remedy}"
    return f"Run it again, and {remedy}"
