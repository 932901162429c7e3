"""The task of repairing a dropped question."""

from collections.abc import Sequence

from hardbank.services.mirror_gen import local
from hardbank.services.mirror_gen.critique import Draft
from hardbank.services.mirror_gen.local_writer import with_embeddings
from hardbank.services.mirror_gen.model.loop import Checked, Declined, Reply, Task
from hardbank.services.mirror_gen.model.replies import RepairReply, unlabelled
from hardbank.services.mirror_gen.model.source import Source, for_mirror
from hardbank.services.mirror_gen.repair_rules import RepairRules
from hardbank.shared import names
from hardbank.shared.config.settings import Profile
from hardbank.shared.domain.questions import grading_error, key_text, lettered
from hardbank.shared.domain.repairs import REPAIRABLE
from hardbank.shared.models.footage import Footage
from hardbank.shared.models.types import Image
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.mirror_gen_pb2 import JudgedQuestion, RepairQuestionRequest

_REMEDIES = {
    pb.VERDICT_KIND_FILTERED_TOO_EASY: "It is too easy. Write distractors that the solver's way of answering would "
    "not rule out.",
    pb.VERDICT_KIND_FILTERED_BLIND: "It can be answered without the material. Remove what gives the key away.",
    pb.VERDICT_KIND_FILTERED_NO_FLIP: "The solver picks one distractor by habit, whatever is asked. Make that one "
    "stand out no more than the others.",
    pb.VERDICT_KIND_FILTERED_SHORTCUT: "A rule that understands nothing finds the key. Even the options out in "
    "length, form and the words that they share with the question.",
}
_REASON_LENGTH, _WORDING_LENGTH = 400, 600


def task_for(
    request: RepairQuestionRequest, instructions: str, footage: Footage, images: Sequence[Image], profile: Profile
) -> Task:
    rules, parent = RepairRules(request), request.question

    async def within(tokens: int) -> Source:
        return await for_mirror(footage, parent, profile, tokens) or Source(footage)

    async def as_draft(reply: Reply, source: Source) -> Draft:
        assert isinstance(reply, RepairReply)
        question = rules.assemble(reply.question, unlabelled(reply.distractors))
        if grading_error(question) or not footage.nodes:
            return Draft(question, footage.nodes)
        found = await with_embeddings(footage, local.find_key, question, footage.nodes)
        return Draft(question, footage.nodes, timeline_key=found.index)

    ask = _ask(rules, sees_video=bool(footage.lines) or (profile.sees_frames and footage.material.has_video))
    return Task("", instructions, within, ask, RepairReply, as_draft, images, about=parent, rules=rules.scores)


def as_drafts(result: Checked | Declined) -> pb.QuestionDrafts:
    """A weak repair is dropped, since it has more tries. Only an unsafe one, or its writer, calls for a person."""
    if isinstance(result, Declined):
        return pb.QuestionDrafts(decline_reason=result.reason)
    critique = result.critique
    if critique.result == pb.CRITIQUE_RESULT_NEEDS_REVIEW and not (critique.safety_finding or critique.review_reason):
        critique.result = pb.CRITIQUE_RESULT_LOW_CONFIDENCE
    return pb.QuestionDrafts(questions=[result.draft.question], critiques=[critique])


def _ask(rules: RepairRules, *, sees_video: bool) -> str:
    parent, (first, *repairs) = rules.request.question, rules.request.history
    lines = [f"Passage:\n{parent.passage}\n"] if parent.passage else []
    lines += ["Repair this question.", f"Question: {parent.question}", "Options:", lettered(parent.options)]
    lines += [f"Its key, which stays as it is and needs no citation: {key_text(parent)}", _fate(first)]
    for number, repair in enumerate(repairs, 1):
        lines += ["", f"Repair {number} was:", describe(repair)]
    faults = dict.fromkeys(each.verdict for each in (first, *repairs) if each.verdict in REPAIRABLE)
    lines += ["", *(_REMEDIES[fault] for fault in faults), f"Give {rules.wanted()}."]
    if rules.must_stay is not None:
        lines.append(f"One of them must be, word for word: {rules.must_stay}")
    elif axis := rules.request.axis.name:
        lines.append(f"Keep as a distractor what would be right if the question were turned round on {axis}.")
    lines.append("You may take a giveaway out of the wording." if rules.may_reword else "The wording stays as it is.")
    if parent.video_id and not sees_video:
        lines.append("You cannot see its video, so write only distractors that the key itself rules out.")
    return "\n".join(lines)


def describe(judged: JudgedQuestion) -> str:
    """A question, and whether it survived the gates and why."""
    wording = judged.wording
    options = lettered([option[:_WORDING_LENGTH] for option in wording.options])
    return "\n".join([wording.question[-_WORDING_LENGTH:], options, f"Key: {wording.answer}", _fate(judged)])


def _fate(judged: JudgedQuestion) -> str:
    survived = judged.verdict in (pb.VERDICT_KIND_PASSED, pb.VERDICT_KIND_FLIP_SKIPPED)
    fate = "It survived" if survived else f"It was dropped as {names.VERDICTS[judged.verdict]}"
    lines = [f"{fate}. {judged.reason[:_REASON_LENGTH]}"]
    if judged.pick:
        lines.append(f"The solver's pick: {judged.pick[:_WORDING_LENGTH]}")
    if judged.reasoning:
        lines.append(f"The solver said: {judged.reasoning}")
    return "\n".join(lines)
