"""Reliable, ordered delivery of one experiment's messages to and from one neighbour."""

from collections import deque
from typing import Any

from msgspec import Raw

from meshbandit._base import limits

FIRST_RESEND_SECONDS = 0.5
LAST_RESEND_SECONDS = 2.0


class Channel:
    """Numbers messages from 1, and holds each until it is acknowledged.

    A message is acknowledged when the policy has consumed it, not when it arrives. So the inbox
    needs no journal, a bad message can be dropped up to the moment of use, and a slow receiver
    holds its sender back.
    """

    def __init__(self, site: int, now: float) -> None:
        self.site = site
        self.delivered = 0
        self.outbox: deque[Raw] = deque()  # Messages delivered + 1 and up.
        self.transmitted = 0  # The last message that may have gone out.
        self.resend_due = False
        self.consumed = 0
        self.inbox: dict[int, Any] = {}
        self.told = 0  # The last acknowledgement that went out.
        self.owes_acknowledgement = False
        self.last_message: int | None = None  # Known once the neighbour has finished.
        self.blocker: tuple[int, int | None] = (-1, None)  # When it was heard, and the site.
        self._watched = (-1, now, FIRST_RESEND_SECONDS)

    @property
    def sent(self) -> int:
        return self.delivered + len(self.outbox)

    def accept(self, sequence: int, acknowledged: int, body: Any) -> None:
        while self.delivered < acknowledged:
            self.outbox.popleft()
            self.delivered += 1
        if sequence > self.consumed:
            if sequence <= self.consumed + limits.UNACKNOWLEDGED_MESSAGES:
                self.inbox[sequence] = body
        elif sequence:
            self.owes_acknowledgement = True  # A repeat: the earlier one was lost.

    def peek(self) -> Any:
        return self.inbox.get(self.consumed + 1)

    def consume(self) -> None:
        self.consumed += 1
        del self.inbox[self.consumed]

    def discard(self) -> None:
        """Drop the next message as invalid. Its number stays open for the real one."""
        del self.inbox[self.consumed + 1]

    def tick(self, now: float) -> None:
        """Acknowledge what no message has carried, and resend what has been stuck for a while."""
        if self.consumed > self.told:
            self.owes_acknowledgement = True
        delivered, since, wait_seconds = self._watched
        if not self.outbox or delivered != self.delivered:
            self._watched = (self.delivered if self.outbox else -1, now, FIRST_RESEND_SECONDS)
        elif now - since >= wait_seconds:
            self.resend_due = True
            self._watched = (delivered, now, min(2 * wait_seconds, LAST_RESEND_SECONDS))

    def position(self) -> Any:
        return self.delivered, self.consumed, list(self.outbox)

    def restore(self, position: Any) -> None:
        self.delivered, self.consumed, outbox = position
        self.outbox = deque(body.copy() for body in outbox)
        self.transmitted, self.resend_due = self.sent, True
