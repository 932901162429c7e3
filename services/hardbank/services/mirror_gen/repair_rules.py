"""How a repair is put together so that its key stays, and the rules of its critique, which need no model."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from hardbank.services.mirror_gen import critique
from hardbank.services.mirror_gen.critique import Draft, Finding, words
from hardbank.shared.domain import images
from hardbank.shared.domain.axes import axis_words
from hardbank.shared.domain.option_references import refer_to_each_other
from hardbank.shared.domain.questions import LETTERS, comparable, key_index, key_text
from hardbank.v1.mirror_gen_pb2 import RepairQuestionRequest
from hardbank.v1.question_pb2 import Mirror, Question
from hardbank.v1.verdict_pb2 import VERDICT_KIND_FILTERED_BLIND, ModuleScore

_FAULT = 0.5
_MOST_NEW_WORDS = 3
_SHORTEST_MISSPELT = 5
_TOKEN = re.compile(
    r"[\u3040-\u9fff]|\d+(?:[.,]\d+)*|[^\W\d_\u3040-\u9fff]+|(?<![^\W\d])-|-(?![^\W\d]{2})|[^\w\s.,;:!?'’\"“”。、-]"
)
_FILLER = frozenset({"a", "an", "the", "的", "了"})
_NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS)} | {"once": "1", "twice": "2"}
_NEGATIONS = frozenset(
    {"no", "not", "t", "never", "none", "neither", "nor", "without", "cannot", "不", "没", "未", "无", "非"}
)
# The words that say what is asked. With one of them changed, the same key would answer another question.
_ASKING = frozenset(
    [
        "what",
        "which",
        "who",
        "whom",
        "whose",
        "when",
        "where",
        "why",
        "how",
        "many",
        "much",
        "except",
        "false",
        "true",
        "incorrect",
        "correct",
        "only",
        "all",
        "before",
        "after",
        "while",
        "during",
        "until",
        "first",
        "second",
        "third",
        "last",
        "next",
        "most",
        "least",
        "more",
        "less",
        "left",
        "right",
        "什",
        "谁",
        "哪",
        "为",
        "怎",
        "几",
        "多",
        "前",
        "后",
        "最",
        "第",
        "先",
    ]
)


@dataclass(frozen=True)
class RepairRules:
    request: RepairQuestionRequest

    @property
    def may_reword(self) -> bool:
        """Only a giveaway is a reason to, and a bank's own mirror would no longer match."""
        was_blind = any(each.verdict == VERDICT_KIND_FILTERED_BLIND for each in self.request.history)
        return was_blind and not self.request.question.HasField("mirror")

    @property
    def must_stay(self) -> str | None:
        """The distractor that the mirror needs as its key. Without it a repair would slip past the flip gate."""
        wanted = comparable(self.request.mirror_key)
        return next((each for each in self.distractors if comparable(each) == wanted), None)

    @property
    def distractors(self) -> list[str]:
        parent = self.request.question
        return [option for at, option in enumerate(parent.options) if at != key_index(parent)]

    def assemble(self, wording: str, distractors: Sequence[str]) -> Question:
        """The parent with these in place of its own. The key's text and place never come from the writer."""
        parent, question = self.request.question, Question()
        question.CopyFrom(parent)
        for field in ("question_id", "row", "mirror"):
            question.ClearField(field)
        if self.may_reword and wording.strip():
            question.question = wording.strip()
        key = key_text(parent)
        others = [each for each in distractors if comparable(each) != comparable(key)] or self.distractors
        place = min(LETTERS.index(parent.answer), len(others))
        question.options[:], question.answer = [*others[:place], key, *others[place:]], LETTERS[place]
        if parent.HasField("mirror") and self.must_stay in question.options[: len(LETTERS)]:
            answer = LETTERS[list(question.options).index(self.must_stay)]
            question.mirror.CopyFrom(Mirror(question=parent.mirror.question, options=question.options, answer=answer))
        return question

    def scores(self, draft: Draft) -> list[ModuleScore]:
        checks = (self.structure, self.grounding, self.consistency, self.leakage, self.quality, self.safety)
        return critique.by_rules(draft, checks)

    def structure(self, draft: Draft) -> Iterator[Finding]:
        yield from critique.structure(draft)
        options, least = draft.question.options, len(self.request.question.options)
        if not least <= len(options) <= self.request.max_options:
            yield Finding(_FAULT, f"give {self.wanted()}, not {len(options) - 1}")
        if refer_to_each_other(options) or images.places(*options):
            yield Finding(_FAULT, "no option may refer to other options or be an image")
        if self.must_stay is not None and self.must_stay not in options:
            yield Finding(_FAULT, f'the distractor "{self.must_stay}" must stay, word for word')

    def wanted(self) -> str:
        least, most = len(self.request.question.options) - 1, self.request.max_options - 1
        return f"{least} to {most} distractors" if most > least else f"{least} distractor" + "s" * (least > 1)

    def grounding(self, draft: Draft) -> Iterator[Finding]:
        if (found := draft.timeline_key) not in (None, key_index(draft.question)):
            yield Finding(_FAULT, f'by the order of events, "{draft.question.options[found or 0]}" is right')

    def consistency(self, draft: Draft) -> Iterator[Finding]:
        key = key_text(draft.question)
        for option in self._new(draft.question):
            if is_near_copy(option, key):
                yield Finding(_FAULT, f'"{option}" says the same as the key, or a part of it')
        if draft.question.question != self.request.question.question:
            yield from (Finding(_FAULT, fault) for fault in self._rewording_faults(draft.question))

    def leakage(self, draft: Draft) -> Iterator[Finding]:
        """A wording that may not change is not held against it."""
        question = draft.question
        wording = question.question if self.may_reword else ""
        yield from critique.leakage(
            Draft(Question(question=wording, options=question.options, answer=question.answer), ())
        )

    def quality(self, draft: Draft) -> Iterator[Finding]:
        if _form(draft.question) in (_form(each.wording) for each in self.request.history):
            yield Finding(_FAULT, "it is the same as a version that was dropped, apart from its order or spelling")
        for option in self._new(draft.question):
            if any(
                unicodedata.category(each) in ("Cc", "Cf", "Co") and each not in "\n\t\u200c\u200d" for each in option
            ):
                yield Finding(_FAULT, f"{option!r} holds a character that cannot be seen")

    def safety(self, draft: Draft) -> Iterator[Finding]:
        question = draft.question
        inherited = set(self.request.question.question.split())
        added = " ".join(word for word in question.question.split() if word not in inherited)
        new = Question(question=added, options=self._new(question), passage=question.passage)
        yield from critique.safety(Draft(new, draft.nodes))

    def _new(self, question: Question) -> list[str]:
        return [option for option in question.options if option not in self.request.question.options]

    def _rewording_faults(self, question: Question) -> Iterator[str]:
        old, new = self.request.question.question, question.question
        (old_context, _, old_ask), (new_context, _, new_ask) = old.rpartition("\n\n"), new.rpartition("\n\n")
        before, after = words(old_ask), words(new_ask)
        kept = sum(block.size for block in SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks())
        if old_context != new_context or 2 * kept < len(before) or len(after) - kept > _MOST_NEW_WORDS:
            yield f"keep at least half of the question's words in their order, and add at most {_MOST_NEW_WORDS}"
        if self._asking(old) != self._asking(new):
            yield "keep each word that says what is asked: question words, negations, numbers, order and images"
        in_options = {word for option in question.options for word in words(option) if len(word) > 3}
        if lures := sorted(in_options & set(after) - set(before)):
            yield f'the new wording points at an option with "{lures[0]}"'

    def _asking(self, wording: str) -> list[object]:
        guarded = [each for each in words(wording) if each in _ASKING | _NEGATIONS or each in _DIGITS or each.isdigit()]
        poles = [word.early for word in axis_words(wording, self.request.axis)] if self.request.axis.name else []
        return [guarded, poles, images.places(wording), wording.rstrip().endswith(("?", "？"))]


def is_near_copy(option: str, key: str) -> bool:
    """Whether it is the key reworded, misspelt, cut short or padded. Another order, number or sign is a real change."""
    shorter, longer = sorted((_tokens(option), _tokens(key)), key=len)
    if len(shorter) == len(longer):
        return all(one == other or _is_misspelt(one, other) for one, other in zip(shorter, longer, strict=True))
    rest = iter(longer)
    extra = set(longer) - set(shorter)
    is_prose = all(each.isalnum() for each in longer)
    return bool(shorter) and is_prose and all(each in rest for each in shorter) and extra.isdisjoint(_NEGATIONS)


def _tokens(text: str) -> list[str]:
    found = _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
    meant = [each for each in found if each not in _FILLER] or found
    return [_DIGITS.get(each, each.removesuffix("s") if len(each) > 3 else each) for each in meant]


def _is_misspelt(one: str, other: str) -> bool:
    """Whether two long words differ in one letter."""
    if min(len(one), len(other)) < _SHORTEST_MISSPELT or not (one + other).isalpha():
        return False
    same = sum(block.size for block in SequenceMatcher(None, one, other).get_matching_blocks())
    return max(len(one), len(other)) - same <= 1


def _form(wording: Question | Mirror) -> object:
    return words(wording.question), sorted(map(_tokens, wording.options))
