"""Links between neighbours, and each experiment's reliable, ordered channels on them."""

from meshbandit._links.channel import Channel
from meshbandit._links.channel_set import ChannelSet, StaleJournalError
from meshbandit._links.peer_links import PeerLinks
from meshbandit._links.twins import Sightings, answer_twin

__all__ = ["Channel", "ChannelSet", "PeerLinks", "Sightings", "StaleJournalError", "answer_twin"]
