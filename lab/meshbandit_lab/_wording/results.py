"""What the terminal and the report both say of a stored result."""

from meshbandit._config import DEFAULT_EXPERIMENT
from meshbandit._results import TESTS, Briefing, Wording, briefing_of
from meshbandit_coordinator._summaries import Result, Summary

_REMARKS = {"dis-ucb": "reconstruction"}  # Its own paper was not available.


def policy_title(spec: str) -> str:
    """A spec as it is shown, with the remark that its policy carries everywhere.

    >>> policy_title("dis-ucb"), policy_title("drrb[radius=tight]")
    ('dis-ucb (reconstruction)', 'drrb[radius=tight]')
    """
    remark = _REMARKS.get(spec.partition("[")[0].strip())
    return f"{spec} ({remark})" if remark else spec


def wording_of(summary: Summary) -> Wording | None:
    """The words for a summary's answer, if it has exactly one."""
    result = summary.single
    if result is None or result.answer is None:
        return None
    epochs = result.run.epochs if result.run else []
    return Wording(
        result.answer,
        result.basis,
        result.coverage,
        status=summary.status,
        policy_title=policy_title(result.policy),
        sites=result.agents,
        remaining_sites=len(epochs[-1].sites) if epochs else None,
        experiment=result.run.experiment if result.run else DEFAULT_EXPERIMENT,
        warnings=summary.warnings,
        events=(result.run and result.run.counts.events) or {},
        odd_contexts=(result.run and result.run.counts.odd_contexts) or {},
    )


def briefing_for(summary: Summary) -> Briefing | None:
    """A simulation and a table that was played have none: their reader is a researcher."""
    wording = wording_of(summary)
    return briefing_of(wording) if summary.of_run and wording and wording.is_for_a_launch else None


def certificates_note(results: list[Result]) -> list[str]:
    """What the certificates of simulated trials speak of, where that needs saying."""
    notes = [f"{each.policy} used {TESTS[test]}." for each in results if (test := each.basis.test)]
    if results[0].basis.certificate_about == "table":
        notes.append("The certificates are about the table, whose rows were drawn again and again.")
    return notes
