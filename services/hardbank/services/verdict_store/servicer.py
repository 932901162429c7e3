"""VerdictStore's RPCs."""

import asyncio
from collections.abc import AsyncIterator
from datetime import timedelta

import sqlalchemy as sa

from hardbank.services.verdict_store import (
    banks,
    batches,
    calibrations,
    calls,
    changes,
    decisions,
    entries,
    images,
    origins,
    predictions,
    slots,
    tables,
    trials,
)
from hardbank.shared import limits, names
from hardbank.shared.batching import chunks
from hardbank.shared.calls.spending import total
from hardbank.shared.database.engine import Database
from hardbank.shared.database.idempotency import Request
from hardbank.shared.domain.identity import assign_ids
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.shared.rpc.paging import Page, require_batch
from hardbank.shared.rpc.server import Context
from hardbank.shared.rpc.uploads import gather_upload
from hardbank.shared.telemetry.audit import Audit
from hardbank.shared.wiring import Host
from hardbank.v1 import verdict_store_pb2 as pb
from hardbank.v1 import verdict_store_pb2_grpc as rpc
from hardbank.v1.decision_pb2 import DECISION_KIND_STAGE, Decision
from hardbank.v1.question_pb2 import BANK_STANDING_TRIAL, BANK_STANDING_WHOLE, Bank


async def add_to(host: Host) -> None:
    database = await host.database(names.VERDICT_STORE, tables.STORE.open(host.storage))
    store = VerdictStore(database, host.audit(names.VERDICT_STORE), host.config.lease_seconds)
    rpc.add_VerdictStoreServiceServicer_to_server(store, host.server)


class VerdictStore(rpc.VerdictStoreServiceServicer):
    def __init__(self, database: Database, audit: Audit, lease_seconds: float) -> None:
        self._lease_seconds = lease_seconds
        self._sending_seconds = 3 * lease_seconds  # A vendor may take a batch a while after its sender has died.
        self._db = database
        self._audit = audit

    async def UploadBank(
        self, request_iterator: AsyncIterator[pb.UploadBankRequest], context: Context
    ) -> pb.UploadBankResponse:
        upload = await gather_upload(request_iterator, "questions", limits.MAX_QUESTIONS)
        if not 0 < len(upload.name.strip()) <= limits.MAX_ID_LENGTH:
            raise InvalidInputError(f"a bank needs a name of 1 to {limits.MAX_ID_LENGTH} characters", reason="BAD_NAME")
        if len(upload.layout_json) > limits.MAX_QUESTION_BYTES:
            raise InvalidInputError("layout_json is too long", reason="TOO_LARGE")
        await asyncio.to_thread(assign_ids, upload.questions, f'bank "{upload.name}"')
        bank = Bank(name=upload.name, layout_json=upload.layout_json)
        bank.content_hash = await asyncio.to_thread(banks.content_hash, upload.questions)
        manner = [upload.provisional, upload.trial, upload.origin_search]
        asked = digest(bank, *manner) if any(manner) else digest(bank)
        request = Request(tables.requests, upload.request_id, asked, pb.UploadBankResponse)
        origin = await self._db.read(lambda db: origins.find(db, upload))
        bank.provisional, bank.standing = upload.provisional, BANK_STANDING_WHOLE
        if origin:
            source = origin.bank
            bank.name, bank.layout_json, bank.parent_bank_id = source.name, source.layout_json, source.bank_id
            bank.standing = source.standing or BANK_STANDING_WHOLE
        if upload.trial:
            bank.standing = BANK_STANDING_TRIAL

        def store(db: sa.Connection) -> pb.UploadBankResponse:
            stored = origin.bank if origin and origin.is_same else banks.upload(db, bank, upload.questions)
            return pb.UploadBankResponse(bank=stored)

        return await self._db.write(lambda db: request.once(db, lambda: store(db)))

    async def GetBank(self, request: pb.GetBankRequest, context: Context) -> pb.GetBankResponse:
        return pb.GetBankResponse(bank=await self._db.read(lambda db: banks.get(db, request.bank_id)))

    async def ListBanks(self, request: pb.ListBanksRequest, context: Context) -> pb.ListBanksResponse:
        found, token = await self._db.read(lambda db: banks.list_banks(db, request))
        return pb.ListBanksResponse(banks=found, next_page_token=token)

    async def ListQuestions(self, request: pb.ListQuestionsRequest, context: Context) -> pb.ListQuestionsResponse:
        return await self._db.read(lambda db: banks.list_questions(db, request.bank_id, Page(request)))

    async def ListBankChanges(self, request: pb.ListBankChangesRequest, context: Context) -> pb.ListBankChangesResponse:
        return await self._db.read(lambda db: changes.list_changes(db, request))

    async def PublishBank(self, request: pb.PublishBankRequest, context: Context) -> pb.PublishBankResponse:
        trail: list[Decision] = []
        with self._audit.decision("store_bank", DECISION_KIND_STAGE, trail) as note:
            bank = await self._db.write(lambda db: banks.publish(db, request))
            size = names.counted(bank.question_count, "question")
            note.say(f'The kept questions of "{bank.name}" were stored: {size}.', bank_id=bank.bank_id)
        await self._db.write(lambda db: decisions.add(db, [each for each in trail if each.campaign_id]))
        return pb.PublishBankResponse(bank=bank)

    async def KeepBank(self, request: pb.KeepBankRequest, context: Context) -> pb.KeepBankResponse:
        return pb.KeepBankResponse(bank=await self._db.write(lambda db: banks.keep(db, request)))

    async def CorrectBank(self, request: pb.CorrectBankRequest, context: Context) -> pb.CorrectBankResponse:
        return pb.CorrectBankResponse(bank=await self._db.write(lambda db: banks.correct(db, request)))

    async def FindImages(self, request: pb.FindImagesRequest, context: Context) -> pb.FindImagesResponse:
        require_batch(request.sha256s)
        return pb.FindImagesResponse(sha256s=await self._db.read(lambda db: images.find(db, list(request.sha256s))))

    async def UploadImages(self, request: pb.UploadImagesRequest, context: Context) -> pb.UploadImagesResponse:
        require_batch(files := list(request.files))
        described = await asyncio.to_thread(images.describe, files)
        await self._db.write(lambda db: images.add(db, described, files))
        return pb.UploadImagesResponse(images=described)

    async def GetImage(self, request: pb.GetImageRequest, context: Context) -> pb.GetImageResponse:
        return pb.GetImageResponse(image=await self._db.read(lambda db: images.get(db, request.sha256)))

    async def UploadPredictions(
        self, request_iterator: AsyncIterator[pb.UploadPredictionsRequest], context: Context
    ) -> pb.UploadPredictionsResponse:
        upload = await gather_upload(request_iterator, "predictions", limits.MAX_QUESTIONS)
        predictions_id = await asyncio.to_thread(predictions.identify, upload.predictions)
        request = Request(tables.requests, upload.request_id, predictions_id, pb.UploadPredictionsResponse)

        def add(db: sa.Connection) -> pb.UploadPredictionsResponse:
            predictions.add(db, predictions_id, upload.predictions)
            return request.once(db, lambda: pb.UploadPredictionsResponse(predictions_id=predictions_id))

        return await self._db.write(add)

    async def BatchGetPredictions(
        self, request: pb.BatchGetPredictionsRequest, context: Context
    ) -> pb.BatchGetPredictionsResponse:
        require_batch(request.question_ids)
        found = await self._db.read(lambda db: predictions.find(db, request.predictions_id, request.question_ids))
        fitting = next(chunks(found), [])
        unread = [each.question_id for each in found[len(fitting) :]]
        return pb.BatchGetPredictionsResponse(predictions=fitting, unread_question_ids=unread)

    async def UploadCalibration(
        self, request_iterator: AsyncIterator[pb.UploadCalibrationRequest], context: Context
    ) -> pb.UploadCalibrationResponse:
        upload = await gather_upload(request_iterator, "items", limits.MAX_QUESTIONS)
        if not upload.calibration.campaign_id:
            raise InvalidInputError("a calibration needs its campaign_id")
        await self._db.write(lambda db: calibrations.add(db, upload.calibration, upload.items))
        return pb.UploadCalibrationResponse()

    async def GetCalibration(self, request: pb.GetCalibrationRequest, context: Context) -> pb.GetCalibrationResponse:
        if bool(request.campaign_id) == bool(request.bank_id):
            raise InvalidInputError("give either a campaign_id or a bank_id")
        if request.campaign_id:
            found = await self._db.read(lambda db: calibrations.of_campaign(db, request.campaign_id))
        else:
            found = await self._db.read(lambda db: calibrations.of_bank(db, banks.get(db, request.bank_id)))
        return pb.GetCalibrationResponse(calibration=found)

    async def ListCalibrationItems(
        self, request: pb.ListCalibrationItemsRequest, context: Context
    ) -> pb.ListCalibrationItemsResponse:
        require_batch(request.question_ids)
        found, token = await self._db.read(lambda db: calibrations.list_items(db, request))
        return pb.ListCalibrationItemsResponse(items=found, next_page_token=token)

    async def AddEntries(self, request: pb.AddEntriesRequest, context: Context) -> pb.AddEntriesResponse:
        require_batch(request.entries)
        if not (request.campaign_id and all(e.question.question_id and e.verdict.kind for e in request.entries)):
            raise InvalidInputError("entries need a campaign_id, and each a question_id and a verdict")

        def add(db: sa.Connection) -> None:
            new = entries.add(db, request.campaign_id, request.entries)
            decisions.add(db, (decision for decision in request.decisions if decision.question_id in new))

        await self._db.write(add)
        return pb.AddEntriesResponse()

    async def ReviseEntries(self, request: pb.ReviseEntriesRequest, context: Context) -> pb.ReviseEntriesResponse:
        require_batch(request.revisions)

        def revise(db: sa.Connection) -> pb.ReviseEntriesResponse:
            made = [each for each in request.revisions if entries.revise(db, request.campaign_id, each)]
            decisions.add(db, (decision for each in made for decision in each.decisions))
            return pb.ReviseEntriesResponse(entries=[each.after for each in made])

        return await self._db.write(revise)

    async def GetEntry(self, request: pb.GetEntryRequest, context: Context) -> pb.GetEntryResponse:
        key = (request.campaign_id, request.question_id)
        return await self._db.read(
            lambda db: pb.GetEntryResponse(entry=entries.get(db, *key), earlier=entries.earlier(db, *key))
        )

    async def ListEntries(self, request: pb.ListEntriesRequest, context: Context) -> pb.ListEntriesResponse:
        require_batch(request.question_ids)
        return await self._db.read(lambda db: entries.list_entries(db, request, Page(request)))

    async def GetTally(self, request: pb.GetTallyRequest, context: Context) -> pb.GetTallyResponse:
        return await self._db.read(
            lambda db: pb.GetTallyResponse(
                cells=entries.tally(db, request.campaign_id),
                calls=calls.tally(db, request.campaign_id),
                spend=calls.spend_by_role(db, request.campaign_id),
            )
        )

    async def GetSpend(self, request: pb.GetSpendRequest, context: Context) -> pb.GetSpendResponse:
        response = await self._db.read(
            lambda db: pb.GetSpendResponse(
                reserved=batches.reserved_by_campaign(db, request.campaign_id),
                total=total(calls.spend_by_role(db, request.campaign_id).values()),
                last_failure=calls.last_failure(db, request.campaign_id) if request.with_last_failure else "",
            )
        )
        if request.question_ids:
            response.questions.extend(await self._db.read(lambda db: calls.spend_by_question(db, request)))
        return response

    async def GetProfileSpend(self, request: pb.GetProfileSpendRequest, context: Context) -> pb.GetProfileSpendResponse:
        return await self._db.read(
            lambda db: pb.GetProfileSpendResponse(
                reserved=batches.reserved_by_profile_today(db, request.profile),
                today=calls.spend_of_profile_today(db, request.profile),
            )
        )

    async def LeaseSlots(self, request: pb.LeaseSlotsRequest, context: Context) -> pb.LeaseSlotsResponse:
        if not (request.pool and request.holder_id and request.limit > 0 and min(request.wanted, request.held) >= 0):
            raise InvalidInputError("a lease needs a pool, a holder_id, a limit, and counts that are not negative")
        return await self._db.write(lambda db: slots.lease(db, request, self._lease_seconds))

    async def CreateBatch(self, request: pb.CreateBatchRequest, context: Context) -> pb.CreateBatchResponse:
        batch, lines = request.batch, request.lines
        require_batch(lines, limits.MAX_BATCH_CALLS)
        named = {line.key for line in lines if line.key and line.batch_id == batch.batch_id}
        if not (batch.batch_id and batch.campaign_id and 0 < len(named) == len(lines)):
            raise InvalidInputError("a batch needs a batch_id, a campaign_id, and lines with its id and distinct keys")
        created = await self._db.write(lambda db: batches.add(db, batch, lines, self._sending_seconds))
        response = pb.CreateBatchResponse(created=created)
        response.renew_after.FromTimedelta(timedelta(seconds=self._lease_seconds / 2))
        return response

    async def UpdateBatch(self, request: pb.UpdateBatchRequest, context: Context) -> pb.UpdateBatchResponse:
        require_batch(request.failed, limits.MAX_BATCH_CALLS)
        batch = await self._db.write(
            lambda db: batches.update(db, request.batch, request.failed, self._sending_seconds)
        )
        return pb.UpdateBatchResponse(batch=batch)

    async def ListBatches(self, request: pb.ListBatchesRequest, context: Context) -> pb.ListBatchesResponse:
        found, token = await self._db.read(lambda db: batches.list_batches(db, request.campaign_id, Page(request)))
        return pb.ListBatchesResponse(batches=found, next_page_token=token)

    async def ListBatchLines(self, request: pb.ListBatchLinesRequest, context: Context) -> pb.ListBatchLinesResponse:
        if not request.batch_id:
            raise InvalidInputError("batch_id is required")
        found, token = await self._db.read(lambda db: batches.list_lines(db, request.batch_id, Page(request)))
        return pb.ListBatchLinesResponse(lines=found, next_page_token=token)

    async def ForgetBatchFailures(
        self, request: pb.ForgetBatchFailuresRequest, context: Context
    ) -> pb.ForgetBatchFailuresResponse:
        await self._db.write(lambda db: batches.forget_failures(db, request.campaign_id))
        return pb.ForgetBatchFailuresResponse()

    async def Record(self, request: pb.RecordRequest, context: Context) -> pb.RecordResponse:
        if not all(attempt.record_id and attempt.outcome for attempt in request.attempts):
            raise InvalidInputError("an attempt needs a record_id and an outcome")
        if not all(ruling.record_id and ruling.verdict.kind for ruling in request.rulings):
            raise InvalidInputError("a ruling needs a record_id and a verdict")

        def record(db: sa.Connection) -> None:
            calls.add_attempts(db, request.attempts)
            calls.add_writer_calls(db, request.writer_calls)
            calls.charge(db, request.model_calls)
            entries.rule(db, request.rulings)
            trials.drop(db, request.restarted_campaign_ids)
            trials.add(db, request.trials)
            decisions.add(db, request.decisions)

        await self._db.write(record)
        return pb.RecordResponse()

    async def FindCalls(self, request: pb.FindCallsRequest, context: Context) -> pb.FindCallsResponse:
        for keys in (request.attempt_keys, request.writer_call_keys, request.model_call_keys, request.batch_line_keys):
            require_batch(keys)
        return await self._db.read(lambda db: calls.find(db, request))

    async def ListAttempts(self, request: pb.ListAttemptsRequest, context: Context) -> pb.ListAttemptsResponse:
        found, token = await self._db.read(lambda db: calls.list_attempts(db, request, Page(request)))
        return pb.ListAttemptsResponse(attempts=found, next_page_token=token)

    async def ListDecisions(self, request: pb.ListDecisionsRequest, context: Context) -> pb.ListDecisionsResponse:
        found, token = await self._db.read(lambda db: decisions.list_decisions(db, request, Page(request)))
        return pb.ListDecisionsResponse(decisions=found, next_page_token=token)

    async def ListTrials(self, request: pb.ListTrialsRequest, context: Context) -> pb.ListTrialsResponse:
        require_batch(request.question_ids)
        found, token = await self._db.read(lambda db: trials.list_trials(db, request, Page(request)))
        return pb.ListTrialsResponse(trials=found, next_page_token=token)

    async def PurgeCampaign(self, request: pb.PurgeCampaignRequest, context: Context) -> pb.PurgeCampaignResponse:
        def purge(db: sa.Connection) -> None:
            calibrations.forget(db, request.campaign_id)
            for table in tables.metadata.tables.values():
                if "campaign_id" in table.c:
                    db.execute(table.delete().where(table.c.campaign_id == request.campaign_id))

        await self._db.write(purge)
        return pb.PurgeCampaignResponse()
