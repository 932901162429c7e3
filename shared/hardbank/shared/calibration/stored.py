"""Reads stored calibrations, for the campaigns that use them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from hardbank.shared.domain.identity import keyed_hash
from hardbank.shared.rpc.paging import pages
from hardbank.v1.calibration_pb2 import ItemCalibration
from hardbank.v1.question_pb2 import Bank, Question
from hardbank.v1.verdict_store_pb2 import GetCalibrationRequest, ListCalibrationItemsRequest

if TYPE_CHECKING:
    from hardbank.v1.verdict_store_pb2_grpc import VerdictStoreServiceAsyncStub


async def items_of(store: "VerdictStoreServiceAsyncStub", campaign_id: str) -> list[ItemCalibration]:
    """All the items of a campaign's calibration, in the bank's order."""
    listing = pages(store.ListCalibrationItems, ListCalibrationItemsRequest(campaign_id=campaign_id))
    return [item async for page in listing for item in page.items]


async def find_items(
    store: "VerdictStoreServiceAsyncStub", bank: Bank, questions: Iterable[Question]
) -> dict[str, ItemCalibration]:
    """By question id, what the bank's calibration found. A question that is invalid or has changed since is absent."""
    made_by = (await store.GetCalibration(GetCalibrationRequest(bank_id=bank.bank_id))).calibration.campaign_id
    if not made_by:
        return {}
    by_hash = {item.keyed_hash: item for item in await items_of(store, made_by) if item.HasField("suspicion")}
    return {each.question_id: by_hash[hashed] for each in questions if (hashed := keyed_hash(each)) in by_hash}
