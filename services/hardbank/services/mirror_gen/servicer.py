"""MirrorGen's RPCs. A writer's result is stored, with its spans, before anyone sees it."""

import time
from collections.abc import Awaitable, Callable

from hardbank.services.mirror_gen.local_writer import LocalWriter, with_embeddings
from hardbank.services.mirror_gen.writers import WriteContext, Writer
from hardbank.shared import limits, names
from hardbank.shared.calls.limits import with_defaults
from hardbank.shared.config.profiles import LOCAL, require_unchanged
from hardbank.shared.domain.questions import grading_error, key_text
from hardbank.shared.domain.repairs import why_unrepairable
from hardbank.shared.domain.verdicts import shortfall
from hardbank.shared.errors import CallFailedError, InvalidInputError
from hardbank.shared.hashing import digest
from hardbank.shared.models.errors import ModelError
from hardbank.shared.models.footage import MaterialCache
from hardbank.shared.models.metered import Account, Models
from hardbank.shared.models.registry import MODEL_SPECS, is_model
from hardbank.shared.rpc.server import Context
from hardbank.shared.telemetry.context import about, current_subject
from hardbank.shared.wiring import Host
from hardbank.v1 import mirror_gen_pb2 as pb
from hardbank.v1 import mirror_gen_pb2_grpc as rpc
from hardbank.v1.decision_pb2 import DECISION_KIND_GENERATE
from hardbank.v1.model_pb2 import ModelInfo, ModelSpec
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import CRITIQUE_RESULT_PASSED, QuestionDrafts, WriterCall
from hardbank.v1.verdict_store_pb2 import RecordRequest

_MOST_BRIEFS = 1000
_DEFAULT_OPTION_COUNT = 4


async def add_to(host: Host) -> None:
    rpc.add_MirrorGenServiceServicer_to_server(MirrorGen(host), host.server)


class MirrorGen(rpc.MirrorGenServiceServicer):
    def __init__(self, host: Host) -> None:
        self._models = Models(host, names.MIRROR_GEN)
        self._material_cache = MaterialCache(host.peers)
        self._local = LocalWriter(self._material_cache)

    async def DescribeWriter(self, request: pb.DescribeWriterRequest, context: Context) -> pb.DescribeWriterResponse:
        writer = self._open(request.writer)
        if request.validate_only:
            return pb.DescribeWriterResponse(writer=ModelInfo(name=writer.name))
        info = await writer.describe(request.preflight if request.HasField("preflight") else None)
        return pb.DescribeWriterResponse(writer=info, per_draft=await writer.per_draft(request.material_ids))

    async def WriteMirror(self, request: pb.WriteMirrorRequest, context: Context) -> pb.WriteMirrorResponse:
        if fault := grading_error(request.question):
            raise InvalidInputError(f"the question cannot be mirrored: {fault}")

        async def write(writer: Writer, write_context: WriteContext) -> WriterCall:
            draft = await writer.write_mirror(request, write_context)
            if draft.HasField("mirror") and draft.critique.result != CRITIQUE_RESULT_PASSED:
                draft.ClearField("mirror")
                draft.decline_reason = f"its draft {shortfall(draft.critique)}"
            return WriterCall(mirror=draft)

        content = (_content(request.question), request.axis, request.material_id)
        # AgentGate holds one of the campaign's slots for it.
        call = await self._once("write_mirror", request.commission, content, write, axis=request.axis.name)
        return pb.WriteMirrorResponse(draft=call.mirror)

    async def WriteQuestions(self, request: pb.WriteQuestionsRequest, context: Context) -> pb.WriteQuestionsResponse:
        if request.passage and (request.video_id or request.material_id):
            raise InvalidInputError("give a video or a passage, not both")
        request.option_count = request.option_count or _DEFAULT_OPTION_COUNT
        if not (1 <= len(request.briefs) <= _MOST_BRIEFS and 2 <= request.option_count <= limits.MAX_OPTIONS):
            raise InvalidInputError(
                f"give 1 to {_MOST_BRIEFS} briefs, and an option_count of 2 to {limits.MAX_OPTIONS}"
            )

        async def write(writer: Writer, write_context: WriteContext) -> WriterCall:
            return _signed(await writer.write_questions(request, write_context), writer)

        given = {"video_id": request.video_id, "count": len(request.briefs), "option_count": request.option_count}
        source = request.material_id or request.passage
        content = (given, request.briefs, source, [_content(question) for question in request.earlier])
        async with self._models.slots(request.commission.campaign_id, request.commission.limits):
            call = await self._once("write_questions", request.commission, content, write, **given)
        return pb.WriteQuestionsResponse(drafts=call.questions)

    async def RepairQuestion(self, request: pb.RepairQuestionRequest, context: Context) -> pb.RepairQuestionResponse:
        parent = request.question
        if fault := grading_error(parent) or why_unrepairable(parent):
            raise InvalidInputError(f"the question cannot be repaired: {fault}")
        request.max_options = request.max_options or len(parent.options)
        if not len(parent.options) <= request.max_options <= limits.MAX_OPTIONS:
            raise InvalidInputError(f"max_options must be from the question's own count to {limits.MAX_OPTIONS}")
        if not request.history or any(each.verdict not in names.VERDICTS for each in request.history):
            raise InvalidInputError("the history needs the question's verdict, and that of each earlier repair")

        async def write(writer: Writer, write_context: WriteContext) -> WriterCall:
            return _signed(await writer.repair(request, write_context), writer)

        # The solver's words are left out, since they are lost when the campaign that paid for them is deleted.
        history = [(each.wording, each.verdict, each.reason, each.pick) for each in request.history]
        content = (
            _content(parent),
            history,
            request.material_id,
            request.max_options,
            request.axis,
            request.mirror_key,
        )
        async with self._models.slots(request.commission.campaign_id, request.commission.limits):
            call = await self._once("repair_question", request.commission, content, write, repair_of=parent.question_id)
        for question in call.questions.questions:  # A stored repair may be from a bank with other extra fields.
            question.repaired_from, question.extra_json = parent.question_id, parent.extra_json
        return pb.RepairQuestionResponse(drafts=call.questions)

    async def FindKey(self, request: pb.FindKeyRequest, context: Context) -> pb.FindKeyResponse:
        from hardbank.services.mirror_gen import local

        footage = await self._material_cache.open(request.material_id)
        found = await with_embeddings(footage, local.find_key, request.question, footage.nodes)
        return pb.FindKeyResponse(choice=found.index, evidence=found.evidence, reason=found.reason or "")

    def _open(self, model: ModelSpec) -> Writer:
        profile = self._models.resolve(model, "writer")
        if profile.spec == LOCAL:
            return self._local
        if is_model(profile.spec):
            from hardbank.services.mirror_gen.model.writer import ModelWriter

            return ModelWriter(self._models.open(profile), self._material_cache)
        kind = profile.spec.partition(":")[0]
        raise InvalidInputError(f'"{kind}:" is no kind of writer. Use local or {MODEL_SPECS}', reason="UNKNOWN_MODEL")

    async def _once(
        self,
        task: str,
        commission: pb.Commission,
        content: object,
        write: Callable[[Writer, WriteContext], Awaitable[WriterCall]],
        **given: object,
    ) -> WriterCall:
        campaign_id = commission.campaign_id
        if not campaign_id:
            raise InvalidInputError("the commission needs a campaign_id")
        writer = self._open(commission.writer)
        fingerprint = (await writer.describe()).fingerprint
        require_unchanged("writer", commission.writer_fingerprint, fingerprint)
        role = "repairer" if "repair_of" in given else "writer"
        account = Account(campaign_id, role, with_defaults(commission.limits), _timer(commission))
        write_context = WriteContext(
            account, digest(fingerprint, task, content), self._models.audit, native_tools=commission.native_tools
        )
        stored = await self._models.call_store.find_writer_call(
            campaign_id, write_context.key, reuse=not commission.fresh
        )
        if stored and stored.campaign_id == campaign_id:
            return stored
        with (
            about(current_subject()._replace(campaign_id=campaign_id)),
            self._models.audit.decision(
                task, DECISION_KIND_GENERATE, write_context.trail, writer=writer.name, **given
            ) as note,
        ):
            call = WriterCall()
            try:
                call.CopyFrom(stored or await write(writer, write_context))
            except ModelError as error:
                raise CallFailedError(str(error), reason=error.reason) from error
            except _TimeIsUpError:
                (call.mirror if task == "write_mirror" else call.questions).unfinished = True
                write_context.trail.clear()  # The request that finishes replays these critiques.
            call.reused_from, call.campaign_id, call.key = call.campaign_id, campaign_id, write_context.key
            source = f" (reused from campaign {call.reused_from})" if stored else ""
            if unfinished := call.mirror.unfinished or call.questions.unfinished:
                note.say(f"The {writer.name} writer took these steps, and had more to take.")
            else:
                note.say(f"The {writer.name} writer{source} {_describe(call, given)}.", **_output(call))
        records = RecordRequest(writer_calls=[] if unfinished else [call], decisions=write_context.trail)
        await self._models.call_store.record(records)
        return call


class _TimeIsUpError(Exception):
    pass


def _timer(commission: pb.Commission) -> Callable[[], None]:
    """To run before each paid call. The first always goes ahead, however long the stored steps took to replay."""
    first: float | None = None

    def check() -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
        elif (
            commission.HasField("stop_after") and time.monotonic() - first > commission.stop_after.ToNanoseconds() / 1e9
        ):
            raise _TimeIsUpError

    return check


def _signed(drafts: QuestionDrafts, writer: Writer) -> WriterCall:
    """A model's question is marked from the start. Publishing takes the mark off one that has been confirmed."""
    for question in drafts.questions:
        question.written_by, question.key_unconfirmed = writer.name, writer.name != LOCAL
    return WriterCall(questions=drafts)


def _content(question: Question) -> dict[int, object]:
    """All that a writer may read of a question."""
    return {field.number: value for field, value in question.ListFields() if field.name not in ("row", "extra_json")}


def _describe(call: WriterCall, given: dict[str, object]) -> str:
    if call.mirror.HasField("mirror"):
        return f'wrote the mirror "{call.mirror.mirror.question}", whose key is "{key_text(call.mirror.mirror)}"'
    if call.HasField("mirror"):
        return f"declined to write a mirror: {call.mirror.decline_reason}"
    drafts = call.questions
    if "repair_of" in given:
        declined = f"declined to repair {given['repair_of']}: {drafts.decline_reason}"
        return f"wrote a repair of {given['repair_of']}" if drafts.questions else declined
    source = f'video "{given["video_id"]}"' if given["video_id"] else "a passage"
    wrote = f"wrote {len(drafts.questions)} of {given['count']} questions about {source}"
    return f"{wrote}: {drafts.decline_reason}" if drafts.decline_reason else wrote


def _output(call: WriterCall) -> dict[str, object]:
    if call.HasField("mirror"):
        evidence = [{"start": part.start, "end": part.end} for part in call.mirror.evidence]
        return {"mirror": call.mirror.mirror.question, "evidence": evidence, "declined": call.mirror.decline_reason}
    return {"written": len(call.questions.questions), "declined": call.questions.decline_reason}
