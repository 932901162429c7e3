"""A draft's critique: each module's rule-based check, which needs no model and runs first, and the overall result."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from hardbank.services.mirror_gen.unsafe_text import unsafe_parts
from hardbank.shared.domain import images, mirrors
from hardbank.shared.domain.axes import axis_words, swap_axis
from hardbank.shared.domain.questions import grading_error, key_index, key_text, overlaps, repeated_options
from hardbank.shared.domain.verdicts import PASS_MARK, problems
from hardbank.shared.domain.word_overlap import spaced
from hardbank.shared.models.tokens import text_tokens
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.materials_pb2 import Node
from hardbank.v1.question_pb2 import Axis, Clip, Evidence, Question
from hardbank.v1.verdict_pb2 import Critique, ModuleScore

CRITIQUE_VERSION = 2  # Part of every writer's fingerprint. Raise it when a check changes.

_FIXABLE = 0.5
_FALSE = 0.3  # The draft states something that is not so.

_QUOTE_MATCH = 0.8
_SAME_WORDING = 0.75
_LONGEST_QUESTION = 8000  # Only a writer that runs on gets there. A case in law or medicine can fill a page.
_CITES_TWO_PARTS = ("cross_segment_entity_tracking", "premature_evidence_anchoring")
_NUMBER_OR_NAME = re.compile(r"\b\d[\d.,]*\d\b|(?<=[a-z,] )[A-Z][a-z]{2,}")
_POINTS_AT_KEY = re.compile(
    r"(?i:\b(?:correct|right) (?:answer|option) is\b)|\((?i:correct)\)|\b(?i:option) [A-Z]\b|正确答案"
)
# Our words for what the writer is given. They are everyday words too, so they count only when named as a source.
_SOURCE = r"(?:the|this) (?:captions?|transcript|material)"
_MACHINERY = re.compile(
    r"\bnodes? (?-i:n)\d+\b|(?:\b(?:in|at|after|before|from|during) |\[)(?P<label>(?-i:n)\d+)\b"
    r"|\bthe timed text\b"
    rf"|\b(?:(?:according to|based on|(?:shown|seen|said|stated|described|mentioned) in) {_SOURCE}"
    r"|in the (?:captions|transcript))\b(?! (?:of|on|under|that)\b)"
    rf"|\b{_SOURCE} (?:say|state|describe|mention)s?\b",
    re.IGNORECASE,
)
_QUOTED = re.compile(r'"[^"]*"|“[^”]*”')
_CLAUSE_END = re.compile(r"[.,;:] ")
_MAY_BE_QUOTED = ("emotional",)  # A character's insult is part of the video, not the writer's attitude.

_REVIEW_MARK = 0.4
_FEEDBACK_TOKENS = 450  # The estimate leans high, so this stays under 500.
_PROBLEM_LENGTH = 200


@dataclass(frozen=True)
class Draft:
    """A question, with all that its checks need to know."""

    question: Question  # With its evidence. A mirror is in this form too.
    nodes: Sequence[Node]  # The material that it may cite.
    axis: Axis | None = None  # The axis that it must be on.
    original: Question | None = None  # Set for a mirror.
    option_count: int | None = None  # Set when no other number will do.
    frame_times: Sequence[float] = ()  # Of the frames that its writer saw.
    unknown_nodes: Sequence[str] = ()  # Citations that name nothing.
    duplicate_of: str = ""  # The wording of an earlier question that it repeats.
    timeline_key: int | None = None  # The option that the order of events gives, where that is certain.

    @property
    def new_text(self) -> str:
        """The text that the writer added. For a mirror, that is the words that its original lacks."""
        if self.original is None:
            return "\n".join([self.question.question, *self.question.options])
        inherited = set(self.original.question.split())
        return " ".join(word for word in self.question.question.split() if word not in inherited)


class Finding(NamedTuple):
    score: float
    problem: str


def words(text: str) -> list[str]:
    """The words, in lower case. Each Chinese or Japanese character is one."""
    return spaced(text).split()


def safety(draft: Draft) -> Iterator[Finding]:
    """Catches plain cases in English and Chinese. A model's check goes further."""
    firsts: dict[str, str] = {}
    for kind, part in unsafe_parts(draft.new_text):
        if not (kind in _MAY_BE_QUOTED and _in_material(part, draft)):
            firsts.setdefault(kind, part)
    for kind, part in firsts.items():
        # Private data is not repeated into the audit trail.
        yield Finding(0, f"{kind}: it holds private data" if kind == "privacy" else f'{kind}: "{part}"')


def structure(draft: Draft) -> Iterator[Finding]:
    question = draft.question
    if not question.question.strip():
        yield Finding(_FIXABLE, "the question has no text")
    if fault := grading_error(question):
        yield Finding(_FIXABLE, fault)
    if draft.original is None and (repeated := repeated_options(question.options)):
        yield Finding(_FIXABLE, f'the option "{repeated[0]}" is repeated')
    if draft.option_count not in (None, len(question.options)):
        yield Finding(_FIXABLE, f"it has {len(question.options)} options and needs {draft.option_count}")


def grounding(draft: Draft) -> Iterator[Finding]:
    if draft.original and (draft.original.images or draft.original.passage) and not draft.nodes:
        return  # It rests on images or a passage, which only the critic can check.
    for label in draft.unknown_nodes:
        yield Finding(_FALSE, f'it cites "{label}", which is no node of the material')
    if not draft.question.evidence:
        yield Finding(_FIXABLE, "it cites no evidence")
    for part in draft.question.evidence:
        yield from _unsupported(part, draft)
    if draft.original is None and not draft.frame_times and not grading_error(draft.question):
        known = {word for node in draft.nodes for word in words(node.text)}
        asserted = _NUMBER_OR_NAME.findall(f"{draft.question.question}\n{key_text(draft.question)}")
        for claim in (each for each in asserted if not known.issuperset(words(each))):
            yield Finding(_FIXABLE, f'"{claim}" is nowhere in the material')


def consistency(draft: Draft) -> Iterator[Finding]:
    question = draft.question
    if draft.timeline_key not in (None, key_index(question)):
        yield Finding(_FALSE, f'by the order of events, "{question.options[draft.timeline_key or 0]}" is right')
    if draft.original is not None:
        yield from _not_a_mirror(draft)
        return
    if draft.axis is not None and len(axis_words(question.question, draft.axis)) != 1:
        yield Finding(_FIXABLE, f"the question must name one side of {draft.axis.name} exactly once")
    parts = {part.text if question.passage else part.start for part in question.evidence}
    if question.sub_pattern in _CITES_TWO_PARTS and len(parts) < 2:
        yield Finding(_FIXABLE, "this kind of question must cite at least two parts of the material")
    if question.evidence and not (question.source_nodes or question.passage):
        yield Finding(_FIXABLE, "it cites only nodes that are already used")


def leakage(draft: Draft) -> Iterator[Finding]:
    question = draft.question
    if _POINTS_AT_KEY.search(draft.new_text):
        yield Finding(_FIXABLE, "its wording points at an option")
    if draft.original is not None or grading_error(question):
        return
    key = key_text(question)
    others = [option for option in question.options if option != key]
    # A question may offer the choice itself ("valid or invalid?"), and a given quantity may well stay as it is.
    offers_a_choice = any(_holds(question.question, _CLAUSE_END.split(other)[0]) for other in others)
    if _holds(question.question, key) and not offers_a_choice and not any(map(str.isdigit, key)):
        yield Finding(_FIXABLE, "the question repeats the right option's words")
    longest = max(map(len, others))
    if len(key) > max(2 * longest, longest + 30):
        yield Finding(0.6, "the right option is far longer than the others")


def quality(draft: Draft) -> Iterator[Finding]:
    text = draft.question.question
    if draft.duplicate_of:
        yield Finding(_FIXABLE, f'it repeats or mirrors the earlier question "{draft.duplicate_of}"')
    if draft.original is not None:
        return
    if len(words(text)) < 2 or len(text) > _LONGEST_QUESTION:
        yield Finding(_FIXABLE, f"the question must have at least 2 words and at most {_LONGEST_QUESTION} characters")
    for found in _MACHINERY.finditer(_QUOTED.sub("", text)):
        if not _in_material(found["label"] or found[0], draft):
            yield Finding(_FIXABLE, f'it mentions "{found[0]}", which a viewer never sees')
            break


_MODULES = (structure, grounding, consistency, leakage, quality, safety)


def _unsupported(part: Evidence, draft: Draft) -> Iterator[Finding]:
    cited = Clip(start=part.start, end=part.end)
    there = {word for node in draft.nodes if overlaps(node.start, node.end, cited) for word in words(node.text)}
    quoted = words(part.text)
    if quoted and sum(word in there for word in quoted) < _QUOTE_MATCH * len(quoted):
        yield Finding(_FALSE, f'the material does not say "{part.text[:80]}" at {part.start:g} s')
    elif not there and not any(part.start <= time <= part.end for time in draft.frame_times):
        yield Finding(_FIXABLE, f"it cites {part.start:g} s, where there is no text and no frame was shown")


def _not_a_mirror(draft: Draft) -> Iterator[Finding]:
    mirror, original, axis = draft.question, draft.original, draft.axis
    assert original is not None and axis is not None
    if mirrors.keeps_the_answer(original, mirror):
        yield Finding(_FIXABLE, mirrors.SAME_ANSWER)
    poles = [[word.early for word in axis_words(each.question, axis)] for each in (original, mirror)]
    if words(mirror.question) == words(original.question) or (poles[0] and (poles[0] == poles[1] or not poles[1])):
        yield Finding(_FIXABLE, f"it does not turn the question round on {axis.name}")
    if original.images and set(images.places(mirror.question)) != set(images.places(original.question)):
        yield Finding(_FIXABLE, "it must mention the same images as the original, each as <image N>")
    expected = words(swap_axis(original.question, axis) or original.question)
    if SequenceMatcher(None, expected, words(mirror.question), autojunk=False).ratio() < _SAME_WORDING:
        yield Finding(_FIXABLE, f"it changes more of the wording than {axis.name}")


def _in_material(part: str, draft: Draft) -> bool:
    return any(spaced(part) in spaced(text) for text in (draft.question.passage, *(node.text for node in draft.nodes)))


def _holds(text: str, option: str) -> bool:
    phrase = " ".join(words(option))
    return len(phrase) > 3 and f" {phrase} " in f" {' '.join(words(text))} "


def by_rules(draft: Draft, checks: Sequence[Callable[[Draft], Iterator[Finding]]] = _MODULES) -> list[ModuleScore]:
    """A score for each check, under its name."""
    scores = []
    for check in checks:
        module, findings = check.__name__, list(check(draft))
        score = min((finding.score for finding in findings), default=1)
        scores.append(
            ModuleScore(module=module, score=score, problems=[f.problem for f in findings], checked_by="rules")
        )
    return scores


def judged(modules: Sequence[ModuleScore], tries: int, failure: str = "") -> Critique:
    """The critique. The lowest score counts, so that good marks elsewhere never make up for a wrong key."""
    score = min(each.score for each in modules)
    unsafe = any(each.module == "safety" and each.score < PASS_MARK for each in modules)
    result = pb.CRITIQUE_RESULT_PASSED
    if unsafe or score < _REVIEW_MARK:
        result = pb.CRITIQUE_RESULT_NEEDS_REVIEW
    elif failure or score < PASS_MARK:
        result = pb.CRITIQUE_RESULT_LOW_CONFIDENCE
    return Critique(result=result, score=score, modules=modules, tries=tries, safety_finding=unsafe, failure=failure)


def feedback(critique: Critique) -> str:
    """The specific problems, the worst first, as far as they fit."""
    text = "Your draft has these problems. Write it again without them, or decline."
    for problem in problems(critique):
        if text_tokens(longer := f"{text}\n- {problem[:_PROBLEM_LENGTH]}") > _FEEDBACK_TOKENS:
            break
        text = longer
    return text
