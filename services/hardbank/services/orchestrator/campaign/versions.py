"""Says when a campaign's banks become versions: its input as it is admitted, and its result as it stops."""

from hardbank.services.orchestrator.store import Event
from hardbank.shared.domain.lineage import caveat, label
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.campaign_pb2 import CAMPAIGN_STATE_COMPLETED, CAMPAIGN_STATE_WAITING_FOR_REVIEW, Campaign
from hardbank.v1.verdict_store_pb2 import KeepBankRequest


async def keep_input(peers: Peers, campaign: Campaign) -> None:
    bank = campaign.input_bank
    if bank.provisional:
        bank.CopyFrom((await peers.verdict_store.KeepBank(KeepBankRequest(bank_id=bank.bank_id))).bank)
    if caveat(bank) and not campaign.harden.settings.HasField("limit"):
        campaign.warnings.append(f"The bank is {label(bank)}. {caveat(bank)} So is any bank that is made from it.")


async def keep_result(peers: Peers, campaign: Campaign, event: Event) -> Event:
    """Numbers the result if the event ends the campaign or leaves it waiting, and gives the event to store.

    That comes before the event is stored, so that a crash cannot skip it, and whoever sees the end finds the version.
    """
    after = Campaign()
    after.CopyFrom(campaign)
    event(after)
    completed = after.state == CAMPAIGN_STATE_COMPLETED
    if not (after.HasField("output_bank") and (completed or after.state == CAMPAIGN_STATE_WAITING_FOR_REVIEW)):
        return event
    if after.harden.settings.HasField("limit"):
        return event
    request = KeepBankRequest(
        bank_id=after.output_bank.bank_id,
        campaign_id=after.campaign_id,
        input_bank_id=after.input_bank.bank_id,
        completed=completed,
    )
    bank = (await peers.verdict_store.KeepBank(request)).bank

    def with_version(stored: Campaign) -> None:
        event(stored)
        stored.output_bank.CopyFrom(bank)

    return with_version
