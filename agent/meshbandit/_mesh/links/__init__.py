"""Links between neighbours, and each experiment's reliable, ordered channels on them."""

from meshbandit._mesh.links.channel import Channel
from meshbandit._mesh.links.channel_set import ChannelSet, StaleJournalError
from meshbandit._mesh.links.peer_links import PeerLinks
from meshbandit._mesh.links.twins import Sightings, answer_twin

__all__ = [
    "Channel",
    "ChannelSet",
    "PeerLinks",
    "Sightings",
    "StaleJournalError",
    "answer_twin",
]
