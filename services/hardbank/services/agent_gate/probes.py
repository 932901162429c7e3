"""Picks questions that show whether an agent which keeps failing is down, or has only met broken ones."""

from itertools import chain, zip_longest

from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.agent_gate_pb2 import Shard
from hardbank.v1.verdict_pb2 import Entry
from hardbank.v1.verdict_store_pb2 import ListAttemptsRequest, ListEntriesRequest

_PLACES = (1, 1 / 2, 3 / 4, 1 / 4, 7 / 8, 3 / 8, 5 / 8, 1 / 8, 15 / 16, 7 / 16, 11 / 16, 3 / 16, 0)
_NEVER_ASKED = (pb.VERDICT_KIND_INVALID, pb.VERDICT_KIND_REJECTED, pb.VERDICT_KIND_LOW_CONFIDENCE)


async def probe_entries(peers: Peers, shard: Shard, fingerprint: str) -> list[Entry]:
    """In turn, one that this solver has answered in the campaign, and one from far apart in the bank."""
    answered: set[str] = set()
    async for page in pages(peers.verdict_store.ListAttempts, ListAttemptsRequest(campaign_id=shard.campaign_id)):
        own = (attempt for attempt in page.attempts if attempt.solver_fingerprint == fingerprint)
        answered.update(each.question_id for each in own if each.outcome != pb.OUTCOME_ERROR and each.view == "full")
        if answered:
            break
    left_out = _NEVER_ASKED if shard.trials or shard.calibrate else (*_NEVER_ASKED, pb.VERDICT_KIND_NOT_GATED)
    listing = pages(peers.verdict_store.ListEntries, ListEntriesRequest(campaign_id=shard.campaign_id))
    entries = [entry async for page in listing for entry in page.entries if entry.verdict.kind not in left_out]
    known = [entry for entry in entries if entry.question.question_id in answered]
    return [entry for entry in chain(*zip_longest(_spread(known), _spread(entries))) if entry]


def _spread(entries: list[Entry]) -> list[Entry]:
    places = dict.fromkeys(round(place * (len(entries) - 1)) for place in _PLACES) if entries else {}
    return [entries[at] for at in places]
