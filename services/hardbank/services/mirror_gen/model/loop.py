"""The critique loop: write, check, send the problems back, and write again."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from pydantic import BaseModel

from hardbank.services.mirror_gen.critique import Draft, by_rules, feedback, judged
from hardbank.services.mirror_gen.model import replies
from hardbank.services.mirror_gen.model.replies import CriticReply, MirrorReply, QuestionReply, RepairReply, ReviewCall
from hardbank.services.mirror_gen.model.source import Source
from hardbank.services.mirror_gen.writers import WriteContext
from hardbank.shared.domain.questions import lettered
from hardbank.shared.domain.reuse import CUT_OFF, MALFORMED, OUT_OF_STEPS
from hardbank.shared.domain.whole_clip import KINDS, UNSURVEYED, Worded
from hardbank.shared.long_replies import off_loop
from hardbank.shared.models.agent.inquiry import Inquiry, Subject
from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.footage import stretch
from hardbank.shared.models.images import placed
from hardbank.shared.models.metered import Model, Step
from hardbank.shared.models.typed import parse
from hardbank.shared.models.types import MORE_ROOM, Chat, Completion, Image
from hardbank.shared.telemetry import metrics
from hardbank.v1.decision_pb2 import DECISION_KIND_CRITIQUE, DECISION_KIND_GENERATE
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_pb2 import CRITIQUE_RESULT_NEEDS_REVIEW, CRITIQUE_RESULT_PASSED, Critique, ModuleScore

Reply = MirrorReply | QuestionReply | RepairReply

_CRITIC_TRIES = 2
_REASON_LENGTH = 200
_MOST_PROBLEMS = 5
_UNSEEN_SCORE = 0.5  # Of a draft that asks about more than its writer has seen.
ANY_COUNT = Question(question="How many?")
_NO_SURVEY = f"\nYou cannot be shown the whole video, so ask nothing about {KINDS}."


@dataclass(frozen=True)
class Task:
    """One thing to write. `key` tells it from the others of its request."""

    key: str
    instructions: str
    source_within: Callable[[int], Awaitable[Source | None]]  # So many tokens. None when there is nothing to read.
    ask: str
    schema: type[Reply]
    as_draft: Callable[[Reply, Source], Awaitable[Draft]]
    images: Sequence[Image] = ()  # Those of the question in `ask`.
    max_steps: int | None = None  # Default: the profile's writer_steps.
    about: Question | None = None  # The question that is mirrored or rewritten. Its options stand unless replaced.
    rules: Callable[[Draft], list[ModuleScore]] = by_rules


@dataclass(frozen=True)
class Checked:
    draft: Draft
    critique: Critique


@dataclass(frozen=True)
class Declined:
    reason: str
    review_call: ReviewCall | None = None


@dataclass
class Loop:
    model: Model
    critic_prompt: str
    write_context: WriteContext
    task: Task
    source: Source
    key: str  # Starts the key of each step.
    _was_cut_off: bool = field(default=False, init=False)

    def _writing(self) -> Inquiry:
        """The writer's conversation, before its first call."""
        task, source = self.task, self.source

        def asking(ask: str) -> Inquiry:
            subject = Subject(
                task.instructions,
                placed(ask, task.images),
                task.schema,
                task.max_steps or self.model.profile.writer_steps,
                spans=source.spans,
                question_of=self._question_of,
                interrupts=replies.native_review_call,
            )
            return self._inquiry(subject)

        inquiry = asking(task.ask)
        return asking(task.ask + _NO_SURVEY) if not task.about and inquiry.cannot_survey(ANY_COUNT) else inquiry

    def _criticising(self, draft: Question) -> Inquiry:
        """The critic's conversation, which starts with frames from what the draft cites."""
        asked = placed(f"The writer was asked:\n{self.task.ask}", self.task.images)
        parts, steps = (*asked, _shown(draft)), self.model.profile.critic_steps
        spans = [(part.start, part.end) for part in draft.evidence]
        return self._inquiry(Subject(self.critic_prompt, parts, CriticReply, steps, spans=spans))

    async def run(self) -> Checked | Declined:
        """The last draft with its critique, or the reason that there is none."""
        task, inquiry, advice = self.task, self._writing(), ""
        if task.about and (why := inquiry.cannot_survey(task.about)):
            return Declined(f"it {UNSURVEYED}, and {why}")
        checked: Checked | None = None
        review_call: ReviewCall | None = None
        last = 1 + self.model.profile.critique_retries
        for number in range(1, last + 1):
            completion = await inquiry.reply(partial(self._ask, self.key, "write_draft"), advice)
            if completion.ending == "truncated" or inquiry.out_of_steps:  # A further try would end the same way.
                break
            review_call = replies.native_review_call(completion) or review_call
            try:
                reply = await off_loop(completion.length, parse, completion, task.schema)
                review_call = replies.unless_filler(reply.request_human_review) or review_call
                if reason := _declined(reply):
                    return Declined(reason, review_call)
            except MalformedReplyError as error:
                if review_call and checked:  # It asks about the draft that it has just failed to mend.
                    _ask_for_review(checked, review_call)
                    break
                advice = f"{replies.NEEDS_A_DRAFT} {error}" if review_call else str(error)
                if number < last:
                    metrics.CRITIQUE_RETRIES.add("format")
            else:
                checked = await self._check(await task.as_draft(reply, self.source), inquiry, number)
                # A safety finding goes to a person as it is, and a check that could not run has no advice to give.
                critique = checked.critique
                final = critique.result == CRITIQUE_RESULT_PASSED or critique.safety_finding or bool(critique.failure)
                if review_call:
                    _ask_for_review(checked, review_call)
                    final = True
                self.write_context.note_critique(checked.draft, critique, revised=not final and number < last)
                if final:
                    break
                advice = feedback(critique)
        return checked or Declined(f"its {_failure(inquiry, completion)}", review_call)

    def _inquiry(self, subject: Subject) -> Inquiry:
        return self.source.inquiry(subject, self.model.profile, native=self.write_context.native_tools)

    def _question_of(self, reply: BaseModel) -> Worded | None:
        written, about = reply.model_dump(), self.task.about or Question()
        if replies.is_reason(written.get("decline_reason")):
            return None
        wording = written.get("question") or about.question
        return Question(question=wording, options=written.get("options") or about.options)

    async def _ask(
        self, key: str, name: str, number: int, chat: Chat, describe: Callable[[Completion], str]
    ) -> Completion:
        """A reply that is cut off is asked for again with more room, which all the later ones then have too."""
        kind = DECISION_KIND_CRITIQUE if name == "ask_critic" else DECISION_KIND_GENERATE
        step = Step(f"{key}/{number}", name, describe, kind, {"step": number})
        if not self._was_cut_off:
            completion = await self.model.chat(self.write_context.account, step, chat)
            if completion.ending != "truncated":
                return completion
            self._was_cut_off = True
        roomy = replace(chat, max_output_tokens=MORE_ROOM * self.model.profile.max_output_tokens)
        return await self.model.chat(self.write_context.account, replace(step, key=f"{step.key}/more"), roomy)

    async def _check(self, draft: Draft, writing: Inquiry, number: int) -> Checked:
        """The model is asked only about a draft that the rules have passed."""
        draft = replace(draft, frame_times=writing.survey.frame_times)
        scores = self.task.rules(draft)
        if unseen := writing.unseen(draft.question):
            grounding = next(each for each in scores if each.module == "grounding")
            grounding.score = min(grounding.score, _UNSEEN_SCORE)
            grounding.problems.append(f"a question about {KINDS} {UNSURVEYED}, and {unseen}")
        critique = judged(scores, number)
        if critique.result == CRITIQUE_RESULT_PASSED:
            marks, failure = await self._ask_critic(draft, number)
            critique = judged([*scores, *marks], number, failure)
        return Checked(draft, critique)

    async def _ask_critic(self, draft: Draft, number: int) -> tuple[list[ModuleScore], str]:
        """Its marks, or else why there are none."""
        inquiry, advice = self._criticising(draft.question), ""
        for _ in range(_CRITIC_TRIES):
            completion = await inquiry.reply(partial(self._ask, f"{self.key}/critic/{number}", "ask_critic"), advice)
            try:
                return self._scores(await off_loop(completion.length, parse, completion, CriticReply)), ""
            except MalformedReplyError as error:
                advice = str(error)
            if completion.ending == "truncated" or inquiry.out_of_steps:
                break
        return [], f"the critic's {_failure(inquiry, completion)}"

    def _scores(self, reply: CriticReply) -> list[ModuleScore]:
        return [
            ModuleScore(
                module=module,
                score=mark.score,
                problems=[problem[:_REASON_LENGTH] for problem in mark.problems[:_MOST_PROBLEMS]],
                checked_by=self.model.name,
            )
            for module, mark in reply
        ]


def _failure(inquiry: Inquiry, last: Completion) -> str:
    if last.ending == "truncated":
        return f"{CUT_OFF}, also at {MORE_ROOM} times the limit; raise max_output_tokens"
    return OUT_OF_STEPS if inquiry.out_of_steps else MALFORMED


def _ask_for_review(checked: Checked, review_call: ReviewCall) -> None:
    """Marks a draft for review. A mirror enters no bank, so the person is asked about its original instead."""
    review_call.note_on(checked.critique)
    if checked.draft.original is None:
        checked.critique.result = CRITIQUE_RESULT_NEEDS_REVIEW


def _declined(reply: Reply) -> str:
    reason = " ".join((reply.decline_reason or "").split())[:_REASON_LENGTH]
    if replies.is_reason(reason):
        return reason
    if not reply.has_draft():
        raise MalformedReplyError("The reply has neither a question nor a decline_reason.")
    return ""


def _shown(question: Question) -> str:
    evidence = [f"[{stretch(part.start, part.end)}] {part.text}" for part in question.evidence]
    return "\n".join(
        ["The draft:", question.question, lettered(question.options), f"Key: {question.answer}", "Evidence:", *evidence]
    )
