"""Finds the stored bank that an id, NAME@N or NAME@latest means."""

from collections.abc import Iterable
from difflib import get_close_matches

import grpc

from hardbank.shared.domain import lineage
from hardbank.shared.errors import NotFoundError
from hardbank.shared.rpc.paging import pages
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import as_ours
from hardbank.v1.campaign_pb2 import CAMPAIGN_STATE_COMPLETED
from hardbank.v1.orchestrator_pb2 import GetCampaignRequest
from hardbank.v1.question_pb2 import Bank
from hardbank.v1.verdict_store_pb2 import GetBankRequest, ListBanksRequest

_LISTED = 20


async def find_bank(peers: Peers, reference: str) -> Bank:
    if (parts := lineage.split_reference(reference)) is None:
        return (await peers.verdict_store.GetBank(GetBankRequest(bank_id=reference))).bank
    name, wanted = parts
    versions = await versions_of(peers, name)
    if not versions:
        raise _no_such_name(name, list(dict.fromkeys(bank.name for bank in await versions_of(peers, ""))))
    for bank in versions:
        if await _is_finished(peers, bank) if wanted == lineage.LATEST else bank.version == int(wanted):
            return bank
    missing = "no whole version" if wanted == lineage.LATEST else f"no version {wanted}"
    message = f'the bank "{name}" has {missing}. It has {_listed(map(lineage.label, versions))}'
    raise NotFoundError(message, reason="NO_SUCH_BANK")


async def versions_of(peers: Peers, name: str) -> list[Bank]:
    """The highest first."""
    listing = pages(peers.verdict_store.ListBanks, ListBanksRequest(name=name))
    return sorted([bank async for page in listing for bank in page.banks], key=lambda bank: -bank.version)


async def _is_finished(peers: Peers, bank: Bank) -> bool:
    """0.1.0 numbered trials and partial banks too, and only their campaigns can tell which those are."""
    if bank.standing or not bank.campaign_id:
        return lineage.is_whole(bank)
    try:
        campaign = (await peers.orchestrator.GetCampaign(GetCampaignRequest(campaign_id=bank.campaign_id))).campaign
    except (grpc.RpcError, NotFoundError) as error:
        if isinstance(as_ours(error), NotFoundError):
            return True
        raise
    ended_with_it = campaign.state == CAMPAIGN_STATE_COMPLETED and campaign.output_bank.bank_id == bank.bank_id
    return ended_with_it and not campaign.harden.settings.HasField("limit")


def _no_such_name(name: str, known: list[str]) -> NotFoundError:
    nearest_first = dict.fromkeys([*get_close_matches(name, known), *sorted(known)])
    stored = f"The banks are: {_listed(nearest_first)}" if known else "None is stored yet"
    return NotFoundError(f'there is no bank named "{name}". {stored}', reason="NO_SUCH_BANK")


def _listed(items: Iterable[str]) -> str:
    every = list(items)
    return ", ".join(every[:_LISTED]) + (f" and {len(every) - _LISTED:,} more" if len(every) > _LISTED else "")
