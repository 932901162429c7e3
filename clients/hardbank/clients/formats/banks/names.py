"""The names that banks give their fields, and the benchmarks that can be recognised by them."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from hardbank.shared.config.bank_mapping import BankMapping, KeyFormat
from hardbank.shared.domain.questions import LETTERS

# As `plain` gives them, the likeliest first.
USUAL: dict[str, list[str]] = {
    meaning: names.split()
    for meaning, names in {
        "question": "question questionstem questiontext q stem query input prompt problem ctx goal sentence "
        "问题 题目 题干",
        "options": "options choices candidates endings answerchoices answeroptions questionchoices questionoptions "
        "targetscores mc1targets alternatives answers 选项 option choice",
        "answer": "answer answerkey correctanswer target correctchoice correctoption answerletter answeridx "
        "answerindex answerid answernumber correctindex correctidx answertext gold goldlabel groundtruth gt gtanswer "
        "label correct key ans cop solution 答案 正确答案",
        "question_id": "questionid id qid uid quid questionuid uuid sampleid itemid 题号 编号",
        "video_id": "videoid video videoname vidname vid videouid videopath videofile videokey clipid clipname 视频",
        "task_type": "tasktype questiontype type questioncategory category task subject topic 题型 类型 类别",
        "start": "start starttime startsec clipstart",
        "end": "end endtime endsec clipend",
        "sub_pattern": "subpattern",
        "source_nodes": "sourcenodes",
        "skill_target": "skilltarget",
        "written_by": "writtenby",
        "repaired_from": "repairedfrom",
        "key_unconfirmed": "keyunconfirmed",
        **{name: name for name in ("clip", "evidence", "mirror", "difficulty", "family")},
    }.items()
}
COUNTERS = ("index", "idx", "ind", "no", "序号")  # Ids only where no value repeats.
CONTEXTS = ("context", "passage", "article", "paragraph", "hint")
# These count only where no field has a usual name.
OTHER_KEYS = re.compile(
    r"(?:correct|right|true|gold|gt|best|answer)(?:answer|option|choice|key|label)?"
    r"(?:num|number|no|index|indices|idx|position|pos|letter|id|key|text|label)?s?"
)
OTHER_VIDEOS = re.compile(r"(?:video|vid|clip|youtube)(?:id|idx|uid|uuid|name|file|filename|filepath|path)")
WRONG_ANSWERS = re.compile(
    r"(?:(?:incorrect|wrong|false|negative)(?:answer|option|choice)|distractor|错误答案|干扰项)s?[0-9a-e]?"
)
# Every file that hardbank writes has all of these.
OURS = frozenset({"videoid", "tasktype", "sourcenodes", "family", "skilltarget", "subpattern"})

_OPTION_COLUMN = re.compile(
    r"(|a|op|opt|options|ans|ending|sol|选项|(?:mcq?|answer)?(?:option|choice|answer|candidate|alternative))"
    r"([a-z]|[0-9]{1,2})(?:text)?"
)


class Known(NamedTuple):
    name: str
    signs: str
    key_format: KeyFormat
    context: str = ""
    id_needs_video: bool = False
    question_id: str = ""


_KNOWN = (
    Known("NExT-QA", "video qid question answer a0", "index0", id_needs_video=True),
    Known("NExT-GQA", "videoid qid question answer a0", "index0", id_needs_video=True),
    Known("TVQA", "q a0 answeridx vidname", "index0"),
    Known("LongVideoBench", "candidates correctchoice", "index0"),
    Known("MVBench or MLVU", "video candidates answer", "text"),
    Known("HellaSwag", "ctx endings label", "index0"),
    Known("MMLU", "question subject choices answer", "index0"),
    Known("MMBench", "index question hint a b answer", "letter", context="hint"),
    Known("WinoGrande", "sentence option1 option2 answer", "index1"),
    Known("PIQA", "goal sol1 sol2 label", "index0"),
    Known("Social IQa", "context question answera label", "index1", context="context"),
    Known("Belebele", "florespassage mcanswer1 correctanswernum", "index1"),
    Known("EgoSchema", "questionidx videoidx option", "index0", question_id="questionidx"),
    Known("GPQA", "correctanswer incorrectanswer1 recordid", "text", question_id="recordid"),
    Known("Video-R1", "problemid problem problemtype solution", "letter", question_id="problemid"),
)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """The same for "Question ID", "question-id" and "questionId"."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def known_benchmark(columns: Iterable[str]) -> Known | None:
    names = set(map(plain, columns))
    return next((known for known in _KNOWN if names.issuperset(known.signs.split())), None)


def named(columns: Collection[str], names: Iterable[str]) -> list[str]:
    """The columns that go by these names, in the order of the names."""
    return [column for name in names for column in columns if plain(column) == name]


def matching(columns: Iterable[str], pattern: re.Pattern[str]) -> list[str]:
    return [column for column in columns if pattern.fullmatch(plain(column))]


def option_columns(columns: Iterable[str]) -> list[str]:
    """The longest run such as a0, a1, a2 or "Option A", "Option B"."""
    families: dict[str, dict[str, str]] = {}
    for column in columns:
        if not column.startswith("@") and (found := _OPTION_COLUMN.fullmatch(plain(column))):  # @1 is a map's key.
            families.setdefault(found[1], {}).setdefault(found[2], column)
    runs = []
    for members in families.values():
        for marks in (LETTERS.lower(), map(str, range(100)), map(str, range(1, 100))):
            run = []
            for mark in marks:
                if mark not in members:
                    break
                run.append(members[mark])
            runs.append(run)
    longest = max(runs, key=len, default=[])
    return longest if len(longest) > 1 else []


class Vocabulary:
    """Tells a header or a record of questions from whatever surrounds it."""

    def __init__(self, mapping: BankMapping) -> None:
        given = mapping.fields
        self._questions = {plain(given["question"].partition(".")[0])} if given.get("question") else set()
        self._questions |= {plain(given.get("question", ""))} - {""}
        self._questions = self._questions or set(USUAL["question"])
        self._parts = {*USUAL["options"], *USUAL["answer"]}
        declared = [*given.get("options", "").split(","), given.get("answer", "")]
        self._parts |= set(map(plain, declared)) - {""}

    def names_question(self, name: str) -> bool:
        return plain(name) in self._questions

    def names_part(self, names: Collection[str]) -> bool:
        """Whether options or a key are among them."""
        return not self._parts.isdisjoint(map(plain, names)) or bool(
            option_columns(names) or matching(names, WRONG_ANSWERS)
        )

    def is_header(self, names: Collection[str]) -> bool:
        return any(map(self.names_question, names)) and self.names_part(names)

    def is_record(self, node: Any) -> bool:
        """Whether a JSON value is a question."""
        for name, value in node.items() if isinstance(node, dict) else ():
            if self.names_question(name) and (not isinstance(value, dict | list) or self.names_part(node)):
                return True
        return False
