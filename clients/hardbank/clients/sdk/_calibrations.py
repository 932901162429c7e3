"""`client.calibrations`: starts calibrations, and reads what they found."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Unpack, cast

from hardbank.clients.banks.versions import BankLike
from hardbank.clients.sdk._arguments import checked
from hardbank.clients.sdk._connection import Connection, Stubs, pages
from hardbank.clients.sdk._functions import Model
from hardbank.clients.sdk._request import HardenOptions, StartOptions, Submission
from hardbank.shared.config.settings import Config
from hardbank.shared.documents.calibrations import item_document
from hardbank.shared.errors import InvalidInputError, NotFoundError
from hardbank.v1 import orchestrator_pb2 as pb
from hardbank.v1.campaign_pb2 import CalibrateSpec, Campaign
from hardbank.v1.verdict_store_pb2 import GetCalibrationRequest, ListCalibrationItemsRequest

_MOST_REVIEWS = 2**31 - 1


class CalibrateOptions(StartOptions, total=False):
    """The flags of `hardbank calibrate`. What is left out or None comes from the config, or else takes its default."""

    solver: Model | Sequence[Model] | None
    review: int | None
    fresh: bool


@checked
class Calibrations:
    def __init__(
        self, connection: Connection, config: Config, note: Callable[[str], None], warn: Callable[[str], None]
    ) -> None:
        self._connection = connection
        self._submit = partial(
            Submission, config=config, note=note, warn=warn, connection=connection, solvers_only=True
        )

    def start(self, bank: BankLike, **options: Unpack[CalibrateOptions]) -> Campaign:
        """Uploads the files and starts a calibration, or goes on with the same one if that is not yet acknowledged."""
        files = self._read(bank, options)
        stubs = self._connection.stubs(for_work=True)
        return stubs.orchestrator.CreateCampaign(_upload(files, options, stubs)).campaign

    def estimate(self, bank: BankLike, **options: Unpack[CalibrateOptions]) -> pb.EstimateCampaignResponse:
        """Checks all that `start` would, and says what the calibration would use. It calls no model."""
        files = self._read(bank, options)
        stubs = self._connection.stubs()
        asked = _upload(files, options, stubs)
        request = pb.EstimateCampaignRequest(calibrate=asked.calibrate, batch=asked.limits.batch)
        self._connection.functions.release(self._connection.functions.used_by(request))
        return stubs.orchestrator.EstimateCampaign(request)

    def items(self, campaign_id: str, *, by_suspicion: bool = False) -> Iterator[dict[str, Any]]:
        """A record for each question, as in items.jsonl: in the bank's order, or the most suspect first."""
        stubs = self._connection.stubs()
        campaign_id = stubs.orchestrator.GetCampaign(
            pb.GetCampaignRequest(campaign_id=campaign_id)
        ).campaign.campaign_id
        found = stubs.verdict_store.GetCalibration(GetCalibrationRequest(campaign_id=campaign_id))
        if not found.HasField("calibration"):
            raise NotFoundError(f"campaign {campaign_id} has no calibration", reason="NO_CALIBRATION")
        models = [each.name for each in found.calibration.models]
        request = ListCalibrationItemsRequest(campaign_id=campaign_id, by_suspicion=by_suspicion)
        listing = pages(stubs.verdict_store.ListCalibrationItems, request)
        return (item_document(item, models) for page in listing for item in page.items)

    def _read(self, bank: BankLike, options: CalibrateOptions) -> Submission:
        if not 0 <= (options.get("review") or 0) <= _MOST_REVIEWS:
            raise InvalidInputError("review must be a count of questions", reason="BAD_SETTING")
        return self._submit(bank, cast(HardenOptions, options))


def find_item(stubs: Stubs, campaign_id: str, question_id: str) -> dict[str, Any] | None:
    store = stubs.verdict_store
    request = ListCalibrationItemsRequest(campaign_id=campaign_id, question_ids=[question_id])
    for item in store.ListCalibrationItems(request).items:
        models = store.GetCalibration(GetCalibrationRequest(campaign_id=campaign_id)).calibration.models
        return item_document(item, [each.name for each in models])
    return None


def _upload(files: Submission, options: CalibrateOptions, stubs: Stubs) -> pb.CreateCampaignRequest:
    """Uploads the files as a hardening does, and gives the request."""
    request = files.upload(stubs)
    given = request.harden
    spec = CalibrateSpec(
        bank_id=given.bank_id,
        material_set_id=given.material_set_id,
        solvers=[given.solver, *given.panel],
        review=options.get("review") or 0,
        agent_max_steps=given.settings.agent_max_steps if given.settings.HasField("agent_max_steps") else None,
        fresh=given.fresh,
        transcriber=given.transcriber if given.HasField("transcriber") else None,
        ask_without=given.ask_without,
    )
    request.calibrate.CopyFrom(spec)
    return request
