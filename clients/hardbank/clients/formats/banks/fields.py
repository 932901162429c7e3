"""Decides which column holds each of our fields."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from hardbank.clients.formats.banks.layout import JSON_HEADING, Key, Layout
from hardbank.clients.formats.banks.names import (
    COUNTERS,
    OTHER_KEYS,
    OTHER_VIDEOS,
    OURS,
    USUAL,
    WRONG_ANSWERS,
    known_benchmark,
    matching,
    named,
    option_columns,
    plain,
)
from hardbank.clients.formats.banks.questions import SPAN, alone, names_a_video, seconds
from hardbank.clients.formats.containers.records import (
    NoBankError,
    Source,
    check_columns,
    is_blank,
    listed,
    no_question,
)
from hardbank.clients.formats.containers.tables import starts_with_question
from hardbank.clients.formats.containers.values import BadValueError
from hardbank.shared import wording
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.domain.columns import END, START, STRETCH, TIME, is_prose, kind_of_file, names_a_passage, words
from hardbank.shared.errors import InvalidInputError

_STRUCTURED = ("clip", "evidence", "mirror", "source_nodes")
_OUR_NAMES = {"question": ["question", "input"], "answer": ["answer", "target"], "question_id": ["questionid", "id"]}
_WRITTEN_WHEN_PRESENT = ("clip", "evidence", "mirror", "written_by", "repaired_from", "key_unconfirmed")
_SAMPLE = 200
_LONGEST_VIDEO = 10**6  # Seconds. A larger "timestamp" is a date.


def find_layout(source: Source, mapping: BankMapping) -> Layout:
    """Finds the columns' meanings. It lists all that may hold the key, and `parse_questions` chooses among them."""
    unfolded = _unfold(source, mapping)
    columns = _columns(source)
    layout = Layout(shape=source.shape, columns=columns, unfolded=unfolded)
    layout.is_ours = OURS.issubset(map(plain, columns))
    finder = _Finder(source, layout)
    for meaning, given in mapping.fields.items():
        if meaning != "images":  # Those are found last, among the columns that are left.
            finder.declare(meaning, given)
    if source.shape.has_header:
        finder.by_names()
    else:
        finder.by_position()
    if "question" not in layout.fields:
        if not columns and (first := next((record for record in source.records if record.fault), None)):
            raise InvalidInputError(f"{source.name}, row {first.row}: {first.fault}", reason="BAD_FILE")
        raise no_question(source.name, columns)
    _respell(source, layout)
    return layout


def _columns(source: Source) -> list[str]:
    columns: dict[str, Any] = {}
    for record in source.records:
        if not record.fields.keys() <= columns.keys():
            columns.update(dict.fromkeys(record.fields))
            check_columns(len(columns), source.name)
    return list(columns)


def _unfold(source: Source, mapping: BankMapping) -> str:
    """Turns {"question": {"stem": …}} into the column question.stem."""
    given = mapping.fields.get("question", "")
    names = [plain(given.partition(".")[0])] if given else USUAL["question"]
    first = next((record.fields for record in source.records if record.fields), {})
    outer = next(iter(named(first, names)), "")
    if not isinstance(first.get(outer), dict):  # Or else the object that the user reaches into, as in metadata.video.
        outers = (name.partition(".")[0] for name in mapping.fields.values() if "." in name and name not in first)
        outer = next((name for name in outers if isinstance(first.get(name), dict)), "")
    if not outer:
        return ""
    for at, record in enumerate(source.records):
        fields = {}
        for name, value in record.fields.items():
            is_outer = name == outer and isinstance(value, dict)
            fields.update({f"{name}.{inner}": part for inner, part in value.items()} if is_outer else {name: value})
        source.records[at] = record._replace(fields=fields)
    return outer


def _respell(source: Source, layout: Layout) -> None:
    """Takes "Answer" for "answer", in a record that has no field of that exact name."""
    if layout.shape.is_table:
        return
    for column in {*layout.fields.values(), *layout.options.columns, *(key.column for key in layout.keys)}:
        for other in named(layout.columns, [plain(column)]):
            if other != column and column in layout.columns and column not in _WRITTEN_WHEN_PRESENT:
                holders = [record.fields for record in source.records if other in record.fields]
                if not any(column in fields for fields in holders):
                    for fields in holders:
                        fields[column] = fields.pop(other)
                    layout.columns.remove(other)
    layout.keys = [key for key in layout.keys if key.column in layout.columns]


class _Finder:
    def __init__(self, source: Source, layout: Layout) -> None:
        self._source, self._layout = source, layout
        self._free = [column for column in layout.columns if not column.endswith(JSON_HEADING)]
        self._settled: set[str] = set()

    def declare(self, meaning: str, given: str) -> None:
        is_several = meaning in ("options", "passage", "time") and given not in self._layout.columns
        names = [name.strip() for name in (given.split(",") if is_several else [given]) if name.strip()]
        if self._layout.is_ours and not named(self._layout.columns, map(plain, names)) and names:
            return  # A config describes the user's own files, and also meets those that we wrote from them.
        self._take(meaning, [self._column(meaning, name) for name in names])
        self._settled.add(meaning)

    def by_position(self) -> None:
        free = self._free
        if "question" not in self._settled and not (
            len(free) > 1 and starts_with_question(self._source.records, *free[:2])
        ):
            raise InvalidInputError(
                f"{self._source.name}: it has no header, and its first column does not look like questions. Name the "
                f"columns, as in {wording.option('--field', 'question_id=column_1', 'question=column_2')}",
                reason="UNKNOWN_LAYOUT",
            )
        self._take("question", free[:1])
        self._take("answer", free[-1:])
        after = self._layout.columns[self._layout.columns.index(self._layout.fields.get("question", free[0])) :]
        self._take("options", [column for column in free if column in self._free and column in after])

    def by_names(self) -> None:
        layout = self._layout
        known = None if layout.is_ours else known_benchmark(layout.columns)
        layout.known_as = known.name if known else ""
        self._take("question", self._usual("question")[:1])
        self._take("options", self._options())
        self._take("answer", self._usual("answer")[: 1 if layout.is_ours else None] or named(self._free, ["a"]))
        if not layout.is_ours:
            self._take("answer", [name for name in matching(self._free, OTHER_KEYS) if self._is_scalar(name, "answer")])
            self._take_wrong_answers()
        for meaning in USUAL:
            if meaning not in ("start", "end"):
                self._take(meaning, self._usual(meaning)[:1])
        if not layout.is_ours:
            self._take("context", named(self._free, [known.context] if known and known.context else [])[:1])
            self._by_groups()
            self._take("question_id", [name for name in named(self._free, COUNTERS) if self._is_unique(name)][:1])
            self._take("question_id", named(self._free, [known.question_id] if known and known.question_id else [])[:1])
            self._infer_video()
        self._take_bounds()
        self._infer_time()
        self._take("passage", self._passages())
        if {"question_id", "video_id"} <= layout.fields.keys():
            is_qid = plain(layout.fields["question_id"]) == "qid"
            if (known and known.id_needs_video and is_qid) or self._counts_within_video():
                layout.id_prefix = layout.fields["video_id"]

    def _take_bounds(self) -> None:
        fields = self._layout.fields
        start, end = (self._usual(meaning)[:1] or [fields.get(meaning, "")] for meaning in ("start", "end"))
        if self._layout.is_ours or "video_id" not in fields or "clip" in fields or not (start[0] and end[0]):
            return
        if self._holds_times(start[0]) and self._holds_times(end[0]):
            self._take("start", start)
            self._take("end", end)
        else:
            self._source.warn("clip", f'"{start[0]}" and "{end[0]}" are not seconds, so they do not bound the clip')

    def _take_wrong_answers(self) -> None:
        layout, wrong = self._layout, sorted(matching(self._free, WRONG_ANSWERS), key=plain)
        if wrong and layout.keys and "options" not in self._settled:
            self._take("options", wrong)
            layout.options.right, layout.keys = layout.keys[0].column, []

    def _infer(self, meaning: str, columns: Sequence[str]) -> None:
        if meaning not in self._settled and columns:
            self._take(meaning, columns)
            self._layout.inferred.append(meaning)

    def _infer_video(self) -> None:
        """By a rarer name, or else as the one column that holds names of video files."""
        self._infer("video_id", [name for name in matching(self._free, OTHER_VIDEOS) if self._is_scalar(name, "")][:1])
        if "video_id" not in self._settled:
            files = [name for name in self._free if any(names_a_video(alone(each)) for each in self._all_values(name))]
            self._infer("video_id", files if len(files) == 1 else [])

    def _infer_time(self) -> None:
        fields = self._layout.fields
        if self._layout.is_ours or "video_id" not in fields:
            return
        moments, stretches, starts, ends = (
            [name for name in self._free if shape.fullmatch(words(name)) and self._values(name)]
            for shape in (TIME, STRETCH, START, END)
        )
        if {"clip", "start", "end"}.isdisjoint(self._settled):
            self._infer("clip", [name for name in stretches if self._holds_stretches(name)][:1])
            if not starts and not self._usual("start"):
                moments += self._usual("end") or ends
            elif "clip" not in fields and starts and ends and all(map(self._holds_times, (starts[0], ends[0]))):
                self._infer("start", starts[:1])
                self._infer("end", ends[:1])
        self._take("time", [name for name in moments if self._values(name) and self._holds_times(name)])

    def _holds_stretches(self, column: str) -> bool:
        """Pairs of numbers. Where only some pairs are whole numbers, those may count frames, as SEED-Bench's do."""
        values = [value for value in self._all_values(column) if not is_blank(value)]
        values = [list(span.groups()) if (span := SPAN.fullmatch(str(value))) else None for value in values]
        if not values or not all(values):
            return False
        return len({bool(re.search("[.:]", f"{start}{end}")) for start, end in values}) == 1

    def _passages(self) -> list[str]:
        own = [
            name
            for name in self._free
            if name == "passage" or (self._layout.shape.is_table and plain(name) == "passage")
        ]
        if self._layout.is_ours:
            return own[:1]
        has_video = "video_id" in self._layout.fields
        found = (name for name in self._free if names_a_passage(name, has_video=has_video))
        return [
            name
            for name in found
            if any(map(is_prose, self._all_values(name))) or (name in own and self._is_text(name))
        ]

    def _is_text(self, column: str) -> bool:
        return all(isinstance(value, str) and not kind_of_file(value) for value in self._values(column))

    def _all_values(self, column: str) -> Iterator[Any]:
        return (record.fields.get(column) for record in self._source.records)

    def _column(self, meaning: str, name: str) -> str:
        if found := [name] if name in self._layout.columns else named(self._layout.columns, [plain(name)]):
            return found[0]
        raise NoBankError(
            self._source.name, f'it has no field "{name}" to take {meaning} from; {listed(self._layout.columns)}'
        )

    def _take(self, meaning: str, columns: Sequence[str]) -> None:
        if meaning in self._settled or not columns:
            return
        self._settled.add(meaning)
        self._free = [column for column in self._free if column not in columns]
        if meaning == "options":
            self._layout.options.columns = list(columns)
        elif meaning == "passage":
            self._layout.passages = list(columns)
        elif meaning == "time":
            self._layout.times = list(columns)
        elif meaning == "answer":
            self._layout.keys = [Key(column=column, format="letter") for column in columns]
        else:
            self._layout.fields[meaning] = columns[0]

    def _usual(self, meaning: str) -> list[str]:
        """Our own name always counts. Another must hold values of the right kind."""
        names = _OUR_NAMES.get(meaning, [plain(meaning)]) if self._layout.is_ours else USUAL[meaning]
        found = sorted(named(self._free, names), key=lambda column: (names.index(plain(column)), column != meaning))
        if self._layout.is_ours:
            is_exact = meaning in _WRITTEN_WHEN_PRESENT and not self._layout.shape.is_table
            return [column for column in found if column == meaning or not is_exact]
        if meaning == "video_id" and "videoID" in found:  # Video-MME also has video_id, which names no file.
            found.sort(key=lambda column: column != "videoID")
        if meaning in _STRUCTURED:
            return [column for column in found if self._is_structured(column, meaning)]
        return [column for column in found if column == meaning or self._is_scalar(column, meaning)]

    def _options(self) -> list[str]:
        lists = named(self._free, ["options", "choices"] if self._layout.is_ours else USUAL["options"])
        lists.sort(key=lambda column: column != "options")
        wide = option_columns(self._free)
        lists = [column for column in lists if plain(column) not in ("option", "choice") or self._holds_lists(column)]
        if self._layout.is_ours and not self._layout.shape.is_table:
            return lists[:1] or wide
        return [column for column in lists if not wide or self._values(column)][:1] or wide

    def _values(self, column: str) -> list[Any]:
        values = []
        for record in self._source.records:
            if not is_blank(value := record.fields.get(column)):
                values.append(value)
                if len(values) == _SAMPLE:
                    break
        return values

    def _is_scalar(self, column: str, meaning: str) -> bool:
        values = self._values(column)
        if meaning == "answer":  # A list of one key is common.
            values = [value[0] if isinstance(value, list) and value else value for value in values]
        return sum(isinstance(value, dict | list | bool) for value in values) <= len(values) / 2

    def _holds_lists(self, column: str) -> bool:
        return all(isinstance(value, list | dict) or str(value)[0] in "[{" for value in self._values(column))

    def _is_structured(self, column: str, meaning: str) -> bool:
        """Other banks use these names for plain text, such as a clip's file or a quoted passage."""
        values = self._values(column)
        if self._layout.shape.is_table:
            return all(re.match(r"\{|\[\s*[\[{\]]" if meaning != "source_nodes" else r"\[", value) for value in values)
        items = [value[0] if isinstance(value, list) and value else value for value in values]
        is_nested = sum(isinstance(value, dict | list) for value in values) >= len(values) / 2
        return is_nested and (meaning == "source_nodes" or not any(isinstance(item, str) for item in items))

    def _holds_times(self, column: str) -> bool:
        values, faults = self._values(column), 0
        for value in values:
            try:
                faults += seconds(value, column) > _LONGEST_VIDEO
            except BadValueError:
                faults += 1
        return faults <= len(values) / 2

    def _is_unique(self, column: str) -> bool:
        values = [str(record.fields.get(column, "")) for record in self._source.records if record.fields]
        return "" not in values and len(set(values)) == len(values)

    def _counts_within_video(self) -> bool:
        """Whether the ids start again for each video. A few repeats are mistakes, and stay visible."""
        fields = self._layout.fields
        if self._layout.is_ours:
            return False
        ids = defaultdict(list)
        for record in self._source.records:
            ids[str(record.fields.get(fields["video_id"]))].append(str(record.fields.get(fields["question_id"])))
        firsts = Counter(min(each, key=lambda text: (len(text), text)) for each in ids.values())
        first, count = firsts.most_common(1)[0]
        return count > max(1, len(ids) / 2) and bool(re.fullmatch(r"[Qq]?0*[01](?:\.0)?", first))

    def _by_groups(self) -> None:
        """What the keys of the maps above the records stand for."""
        steps = self._layout.shape.steps
        for step in steps:
            if step.kind == "map" and step.name in self._free and (same := self._repeated_in(step.name)):
                self._free.remove(step.name)
                self._layout.columns.remove(step.name)
                for record in self._source.records:
                    record.fields.pop(step.name, None)
                step.name = same
        groups = [step.name for step in steps if step.kind == "map" and step.name in self._free]
        if groups and steps[-1].name == groups[-1]:
            self._take("question_id", [groups.pop()])
        numbered = [name for name in groups if all(re.search(r"[0-9]", str(key)) for key in self._values(name))]
        self._take("video_id", (numbered or (groups if len(groups) > 1 else []))[:1])
        self._take("task_type", [name for name in groups if name in self._free][:1])

    def _repeated_in(self, group: str) -> str | None:
        rows = [record.fields for record in self._source.records if record.fields]
        for column in self._layout.fields.values():
            if all(str(fields.get(column)) == fields.get(group) for fields in rows):
                return column
        return None
