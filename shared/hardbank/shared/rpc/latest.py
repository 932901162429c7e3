"""Replaces "latest", NAME@N and NAME@latest in a request with the id of the campaign or the bank that is meant."""

from hardbank.shared.access.callers import SERVICE, Caller, Role
from hardbank.shared.access.least_roles import LEAST_ROLES
from hardbank.shared.domain.campaigns import published_bank
from hardbank.shared.domain.lineage import split_reference
from hardbank.shared.errors import NotFoundError
from hardbank.shared.rpc.bank_references import find_bank
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.orchestrator_pb2 import ListCampaignsRequest

_CAMPAIGN_FIELDS = ("campaign_id", "baseline_campaign_id")
_BANK_FIELDS = ("bank_id", "old_bank_id", "new_bank_id")


def may_say_latest(caller: Caller, method: str) -> bool:
    """A service passes on stored ids, whose meaning must not move. A repeated deletion would hit the next campaign."""
    return caller != SERVICE and LEAST_ROLES[method] < Role.SERVICE and not method.endswith("/DeleteCampaign")


async def resolve_latest(peers: Peers, request: object) -> None:
    """Changes the request in place. One that is only forwarded is bytes, and is left to the process that answers it."""
    for name in _BANK_FIELDS:
        if split_reference(reference := getattr(request, name, "")):
            setattr(request, name, (await find_bank(peers, reference)).bank_id)
    fields = [name for name in _CAMPAIGN_FIELDS + _BANK_FIELDS if getattr(request, name, "") == "latest"]
    if not fields:
        return
    newest = (await peers.orchestrator.ListCampaigns(ListCampaignsRequest(page_size=1))).campaigns
    if not newest:
        raise NotFoundError("there are no campaigns yet", reason="NO_SUCH_CAMPAIGN")
    for name in fields:
        setattr(request, name, published_bank(newest[0]).bank_id if name in _BANK_FIELDS else newest[0].campaign_id)
