"""The writer that asks a provider's model."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial

from pydantic import BaseModel

from hardbank.services.mirror_gen import local
from hardbank.services.mirror_gen.critique import Draft, words
from hardbank.services.mirror_gen.local import Embed
from hardbank.services.mirror_gen.local_writer import rule_versions, with_embeddings
from hardbank.services.mirror_gen.model import repair
from hardbank.services.mirror_gen.model import source as sources
from hardbank.services.mirror_gen.model.loop import ANY_COUNT, Checked, Declined, Loop, Reply, Task
from hardbank.services.mirror_gen.model.replies import TEXT_LENGTH, CriticReply, MirrorReply, QuestionReply, unlabelled
from hardbank.services.mirror_gen.writers import WriteContext, Writer
from hardbank.shared import limits
from hardbank.shared.calls.spending import foreseen, scaled, together
from hardbank.shared.domain.axes import FIRST_LAST
from hardbank.shared.domain.questions import LETTERS, grading_error, key_text, lettered
from hardbank.shared.domain.replies import read_answer
from hardbank.shared.domain.reuse import MALFORMED
from hardbank.shared.models.agent.inquiry import LEAST_TEXT_TOKENS, Inquiry, Subject, may_explore, rehearsal, text_room
from hardbank.shared.models.errors import ContextOverflowError
from hardbank.shared.models.footage import Footage, MaterialCache
from hardbank.shared.models.images import fetch, for_model, most_images
from hardbank.shared.models.metered import Model
from hardbank.shared.models.prompts import Prompts
from hardbank.shared.models.tokens import IMAGE_TOKENS, text_tokens
from hardbank.v1.materials_pb2 import Material, Node
from hardbank.v1.mirror_gen_pb2 import Brief, RepairQuestionRequest, WriteMirrorRequest, WriteQuestionsRequest
from hardbank.v1.model_pb2 import Forecast, ModelInfo, Preflight
from hardbank.v1.question_pb2 import Clip, Evidence, Mirror, Question
from hardbank.v1.verdict_pb2 import MirrorDraft, QuestionDrafts

_VERSION = 5  # Raise it with any change to what the model is sent, other than in the prompt files.
_COVERED = {"frames", "frame_side", "context_tokens", "critique_retries"}
# Covered as part of the version, so that the fingerprints from before these settings are still known.
_EXPLORING = {"mode", "actions", "writer_steps", "mirror_steps", "critic_steps", "survey_seconds"}
_LIKELY_DRAFTS, _LIKELY_TOKENS_IN, _LIKELY_TOKENS_OUT = 1.5, 2500, 200
_EARLIER_SHOWN = 12
_MOST_QUOTES = 6
_SAME_WORDS = 0.85
_SAME_QUESTION = 0.93
_SAME_OPTION = 0.85
_FROM_PASSAGE = "\nIts passage is the material, so there is no node to cite."
_FROM_IMAGES = "\nIts images are the material, so there is no node to cite. Keep each mention of an image as it is."


class ModelWriter(Writer):
    def __init__(self, model: Model, material_cache: MaterialCache) -> None:
        self.name = model.name
        self._model = model
        self._material_cache = material_cache
        self._prompts = Prompts("writer", model.profile.prompts)

    async def describe(self, preflight: Preflight | None = None) -> ModelInfo:
        profile = self._model.profile
        versions: list[object] = [
            {"version": [own, critique, rules], **(profile.model_dump(include=_EXPLORING) if own > 3 else {})}
            for own in range(1, _VERSION + 1)
            for rules, critique in rule_versions()
        ]
        settings = profile.model_dump(include=_COVERED) | await self._material_cache.search_settings()
        info = self._model.describe(self._prompts, versions, **settings)
        if preflight is not None:
            steps = max(profile.writer_steps, profile.mirror_steps, profile.critic_steps)
            explores = preflight.has_video and profile.sees_frames and may_explore(profile, steps)
            tried = rehearsal((QuestionReply, CriticReply), profile.context_tokens, explores=explores)
            images, tools = most_images(profile, preflight), explores and profile.actions != "json"
            await self._model.preflight(preflight, info, images=images, tools=tools, rehearsal=tried)
            info.native_tools |= profile.actions == "tools"
        return info

    async def per_draft(self, material_ids: Sequence[str]) -> Forecast:
        if not material_ids:
            return self._forecast(3, 3 * (_LIKELY_TOKENS_IN + self._model.profile.frames * IMAGE_TOKENS), 1, 1)
        forecasts = {each: await self._per_draft_about(each) for each in set(material_ids)}
        mean = scaled(together(forecasts[each] for each in material_ids), 1 / len(material_ids), 0)
        return Forecast(likely=mean.likely, most_calls=max(each.most_calls for each in forecasts.values()))

    async def _per_draft_about(self, material_id: str) -> Forecast:
        """The writer surveys the whole video for a draft, and revises one in two."""
        footage, profile = await self._material_cache.open(material_id), self._model.profile
        writing = await self._opening(footage, "question", QuestionReply, profile.writer_steps)
        criticising = await self._opening(footage, "critic", CriticReply, profile.critic_steps)
        steps, read = writing.likely(surveys=not writing.cannot_survey(ANY_COUNT))
        checks, checked = criticising.likely(surveys=False)
        calls = steps + _LIKELY_DRAFTS - 1 + _LIKELY_DRAFTS * checks
        tokens = read + (_LIKELY_DRAFTS - 1) * read / steps + _LIKELY_DRAFTS * checked
        most = max(profile.writer_steps, profile.mirror_steps) if writing.explores else 1
        return self._forecast(round(calls), round(tokens), most, profile.critic_steps if criticising.explores else 1)

    def _forecast(self, calls: int, tokens: int, writer_steps: int, critic_steps: int) -> Forecast:
        """At most, a revision and the critic's second try each add a step, and one reply is cut off."""
        profile = self._model.profile
        most = writer_steps + profile.critique_retries + (1 + profile.critique_retries) * (critic_steps + 1) + 1
        return Forecast(likely=foreseen(profile, calls, tokens, calls * _LIKELY_TOKENS_OUT), most_calls=most)

    async def _opening(self, footage: Footage, prompt: str, schema: type[BaseModel], steps: int) -> Inquiry:
        """A conversation about a new question as it would start, for finding out what it would take."""
        profile = self._model.profile
        source = await sources.for_question(footage, (), 0, profile, text_room(footage, profile, steps))
        source = source or sources.Source(footage)
        return source.inquiry(Subject(self._prompts[prompt], ("",), schema, steps, spans=source.spans), profile)

    async def write_mirror(self, request: WriteMirrorRequest, write_context: WriteContext) -> MirrorDraft:
        original, profile, peers = request.question, self._model.profile, self._material_cache.peers
        if original.images and not profile.sees_frames:
            return MirrorDraft(decline_reason="it cannot see the question's images")
        images = await for_model(await fetch(peers, original), profile.spec, profile.frames)
        if (original.images or original.passage) and not request.material_id:
            footage = Footage(peers, Material(), [], None)
        else:
            clip = original.clip if original.HasField("clip") else None
            footage = await self._material_cache.open(request.material_id, clip)

        async def as_draft(reply: Reply, source: sources.Source) -> Draft:
            question = Question(question=reply.question, options=original.options, clip=footage.clip)
            draft = await self._draft(question, reply, source, footage)
            return replace(draft, axis=request.axis, original=original)

        within = partial(sources.for_mirror, footage, original, profile)
        ask = _mirror_ask(request) + ("" if footage.nodes else _FROM_IMAGES if images else _FROM_PASSAGE)
        task = Task(
            "", self._prompts["mirror"], within, ask, MirrorReply, as_draft, images, profile.mirror_steps, original
        )
        result = await self._run(task, footage, write_context)
        if isinstance(result, Declined):
            declined = MirrorDraft(decline_reason=result.reason)
            if result.review_call:
                result.review_call.note_on(declined.critique)
            return declined
        written = result.draft.question
        mirror = Mirror(question=written.question, options=written.options, answer=written.answer)
        return MirrorDraft(mirror=mirror, evidence=written.evidence, critique=result.critique)

    async def repair(self, request: RepairQuestionRequest, write_context: WriteContext) -> QuestionDrafts:
        parent, profile, peers = request.question, self._model.profile, self._material_cache.peers
        if parent.images and not profile.sees_frames:
            return QuestionDrafts(decline_reason="the writer cannot see the question's images")
        images = await for_model(await fetch(peers, parent), profile.spec, profile.frames)
        footage = await self._open(request.material_id, parent.clip if parent.HasField("clip") else None)
        task = repair.task_for(request, self._prompts["repair"], footage, images, profile)
        try:
            return repair.as_drafts(await self._run(task, footage, write_context))
        except ContextOverflowError:
            return QuestionDrafts(decline_reason="the question is too long for the writer")

    async def _open(self, material_id: str, clip: Clip | None = None) -> Footage:
        """It is empty for a question that has no video, or whose video only the user's own agent has."""
        if material_id:
            return await self._material_cache.open(material_id, clip)
        return Footage(self._material_cache.peers, Material(), [], None)

    async def write_questions(self, request: WriteQuestionsRequest, write_context: WriteContext) -> QuestionDrafts:
        drafts = QuestionDrafts()
        for number in range(len(request.briefs)):
            write = self._write_from_passage if request.passage else self._write_one
            result = await write(request, number, [*request.earlier, *drafts.questions], write_context)
            if isinstance(result, Declined):
                if MALFORMED not in drafts.decline_reason:  # It keeps later campaigns from reusing these drafts.
                    drafts.decline_reason = result.reason
            else:
                drafts.questions.append(result.draft.question)
                drafts.critiques.append(result.critique)
        return drafts

    async def _write_one(
        self, request: WriteQuestionsRequest, number: int, earlier: Sequence[Question], write_context: WriteContext
    ) -> Checked | Declined:
        brief = request.briefs[number]
        footage = await self._material_cache.open(request.material_id)
        used = await sources.used_nodes(footage, earlier)
        if brief.axis.name == FIRST_LAST or brief.sub_pattern == "evidence_gap_confabulation":
            writing = await self._opening(footage, "question", QuestionReply, self._model.profile.writer_steps)
            brief = _plain(brief) if writing.cannot_survey(ANY_COUNT) else brief

        async def as_draft(reply: Reply, source: sources.Source) -> Draft:
            assert isinstance(reply, QuestionReply)
            question = Question(question=reply.question, options=unlabelled(reply.options), difficulty="hard")
            question.video_id, question.task_type = request.video_id, brief.task_type
            question.sub_pattern = brief.sub_pattern
            draft = await self._draft(question, reply, source, footage)
            repeated = await with_embeddings(footage, duplicate_of, question, earlier)
            axis = brief.axis if brief.HasField("axis") else None
            return replace(draft, axis=axis, option_count=request.option_count, duplicate_of=repeated)

        within = partial(sources.for_question, footage, used, len(request.earlier) + number, self._model.profile)
        ask = self._question_ask(brief, request.option_count, earlier)
        task = Task(f"{number}/", self._prompts["question"], within, ask, QuestionReply, as_draft)
        return await self._run(task, footage, write_context)

    async def _write_from_passage(
        self, request: WriteQuestionsRequest, number: int, earlier: Sequence[Question], write_context: WriteContext
    ) -> Checked | Declined:
        brief, footage = request.briefs[number], await self._open("")

        async def as_draft(reply: Reply, source: sources.Source) -> Draft:
            assert isinstance(reply, QuestionReply)
            question = Question(question=reply.question, options=unlabelled(reply.options), difficulty="hard")
            question.passage, question.task_type = request.passage, brief.task_type
            question.sub_pattern = brief.sub_pattern
            await self._draft(question, reply, source, footage)
            quotes = (each.quote.strip()[:TEXT_LENGTH] for each in reply.evidence[:_MOST_QUOTES])
            question.evidence.extend(Evidence(text=quote) for quote in quotes if quote)
            repeated = await with_embeddings(footage, duplicate_of, question, earlier)
            nodes = [Node(text=request.passage)]
            return Draft(question, nodes, option_count=request.option_count, duplicate_of=repeated)

        async def within(tokens: int) -> sources.Source:
            return sources.Source(footage)

        ask = f"Passage:\n{request.passage}\n\n{self._question_ask(brief, request.option_count, earlier)}"
        task = Task(f"{number}/", self._prompts["passage"], within, ask, QuestionReply, as_draft)
        try:
            return await self._run(task, footage, write_context)
        except ContextOverflowError:
            return Declined("the passage is too long for the writer")

    async def _run(self, task: Task, footage: Footage, write_context: WriteContext) -> Checked | Declined:
        """Runs the critique loop, with less of the material if the server finds the request too long."""
        profile, taken = self._model.profile, text_tokens(task.ask) + len(task.images) * IMAGE_TOKENS
        tokens = text_room(footage, profile, task.max_steps or profile.writer_steps, taken)
        while source := await task.source_within(tokens):
            key = f"{write_context.key}/{task.key}{tokens}"
            try:
                return await Loop(self._model, self._prompts["critic"], write_context, task, source, key).run()
            except ContextOverflowError:
                if (tokens := tokens // 3) < LEAST_TEXT_TOKENS // 3:
                    raise
        return Declined("the material has no unused part that the writer can read")

    async def _draft(self, question: Question, reply: Reply, source: sources.Source, footage: Footage) -> Draft:
        assert isinstance(reply, MirrorReply | QuestionReply)
        question.question = question.question.strip()[:TEXT_LENGTH]
        key = read_answer(reply.answer, question.options) if 0 < len(question.options) <= limits.MAX_OPTIONS else None
        question.answer = "" if key is None else LETTERS[key]
        unknown = source.cite(reply.evidence, question)
        draft = Draft(question, footage.nodes, unknown_nodes=unknown)
        if grading_error(question) or not footage.nodes:
            return draft
        found = await with_embeddings(footage, local.find_key, question, footage.nodes)
        return replace(draft, timeline_key=found.index)

    def _question_ask(self, brief: Brief, option_count: int, earlier: Sequence[Question]) -> str:
        lines = [f"Write one question with {option_count} options."]
        if brief.task_type:
            lines.append(f"Task type: {brief.task_type}")
        if brief.sub_pattern:
            advice = self._prompts.group("patterns").get(brief.sub_pattern, "")
            lines.append(f"Sub-pattern: {brief.sub_pattern}. {advice}".rstrip())
        if brief.axis.pairs:
            sides = ", ".join(f"{pair.one}/{pair.other}" for pair in brief.axis.pairs)
            lines.append(f"The question must use exactly one of these words: {sides}.")
        if brief.examples:
            lines += ["Questions of this task type look like these:", *(f"- {text[:300]}" for text in brief.examples)]
        for judged in brief.judged:
            lines += [
                "",
                "An earlier question of this task type, to learn from and not to copy:",
                repair.describe(judged),
            ]
        if earlier:
            lines += [
                "\nAlready asked about this material:",
                *(f"- {each.question[:200]}" for each in earlier[-_EARLIER_SHOWN:]),
            ]
        return "\n".join(lines)


def _plain(brief: Brief) -> Brief:
    plain = Brief()
    plain.CopyFrom(brief)
    plain.ClearField("sub_pattern")
    plain.ClearField("axis")
    return plain


def _mirror_ask(request: WriteMirrorRequest) -> str:
    question = request.question
    passage = question.passage and f"Passage:\n{question.passage}\n\n"
    return (
        f"{passage}Write the mirror of this question on the axis {request.axis.name}.\n"
        f"Question: {question.question}\nOptions:\n{lettered(question.options)}\nIts answer: {question.answer}"
    )


def duplicate_of(draft: Question, earlier: Sequence[Question], embed: Embed) -> str:
    """The earlier question that the draft repeats, or "".

    Similar wording is not enough, since "Which comes first?" can be asked of other events: the key must be shared too.
    A mirror's key is another option of the original's, so every earlier option is compared.
    """
    if grading_error(draft):
        return ""
    for at in _alike(draft.question, [other.question for other in earlier], _SAME_QUESTION, embed):
        if _alike(key_text(draft), earlier[at].options, _SAME_OPTION, embed):
            return earlier[at].question
    return ""


def _alike(text: str, others: Sequence[str], cosine: float, embed: Embed) -> list[int]:
    found = {
        at for at, other in enumerate(others) if SequenceMatcher(None, words(text), words(other)).ratio() >= _SAME_WORDS
    }
    if others and sum(map(str.isascii, text)) > len(text) / 2:  # The embeddings tell only English texts apart.
        own, *rest = embed([text, *others])
        found.update(at for at, vector in enumerate(rest) if own @ vector >= cosine)
    return sorted(found)
