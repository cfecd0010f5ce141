"""What a site may tell the coordinator about a private experiment."""

from meshbandit._mesh.messages import Report

RELEASED, STOPPED = "it was released", "it was stopped"
NOT_PRIVATE = "the agent was started with --private, and the experiment was not"


def public_reason(reason: str) -> str:
    """Why a site leaves or fails. An error's text may quote a reward, or a row of its file."""
    is_fixed_text = reason in (RELEASED, STOPPED, NOT_PRIVATE)
    return reason if is_fixed_text else "the site is private, so only its own log has the cause"


def public_part(report: Report, served: list[int] | None) -> Report:
    """The fields that every site knows alike, or that no reward can move.

    They are named one by one, so that a field which is added to reports stays at the site until
    someone has thought about it. ``served`` counts by arm the requests of an application, and must
    be None unless their arms were drawn at random.
    """
    return Report(
        epoch=report.epoch,
        slot=report.slot,
        finished=report.finished,
        steps=report.steps,
        view=report.view,
        error_bound=report.error_bound,
        marks=report.marks,
        traffic=report.traffic,
        linked_at=report.linked_at,
        exchanged_at=report.exchanged_at,
        findings=report.findings,
        ran_out=report.ran_out,
        logged=report.logged,
        is_final=report.is_final,
        served=served,
        withholds_counts=report.rewards is not None,
    )
