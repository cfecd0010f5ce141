"""The coordinator's dealings with agents, without I/O: admission, losses and the end of a run."""

from meshbandit_coordinator._session.agents import PATIENT_POLL_SECONDS, POLL_SECONDS
from meshbandit_coordinator._session.polls import StatusPoll
from meshbandit_coordinator._session.session import RunPhase, Session

__all__ = ["PATIENT_POLL_SECONDS", "POLL_SECONDS", "RunPhase", "Session", "StatusPoll"]
