"""Takes a question's options out of the many forms that banks hold them in."""

import ast
import io
import json
import re
import tokenize
import unicodedata
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from hardbank.clients.formats.banks import image_columns
from hardbank.clients.formats.banks.names import named, plain
from hardbank.clients.formats.containers.records import is_blank
from hardbank.clients.formats.containers.values import BadValueError, as_list, as_text, without_nan
from hardbank.shared import limits
from hardbank.shared.domain.columns import kind_of_file
from hardbank.shared.domain.option_references import refer_to_each_other
from hardbank.shared.domain.questions import LETTERS
from hardbank.shared.hashing import digest

# With no space after it, a label must not be the start of "A.D." or "a.m.".
LABEL = re.compile(r"\s*(?:[(\[（]([A-Za-z])[)\]）][.:]?|([A-Za-z])[.):、．：）])(?:\s|(?![A-Za-z]\.))")
_DIGIT_LABEL = re.compile(r"\s*(?:\(([0-9]{1,2})\)|([0-9]{1,2})[.)])\s(?=\S)")
_LINE_LABEL = re.compile(r"^[ \t]*(?:[(\[（]([A-Za-z])[)\]）]|([A-Za-z])[.):、．：）])(?![A-Za-z]\.)", re.MULTILINE)
_RUN_IN_LABEL = re.compile(r"(?<!\S)(?:[(（]([A-Z])[)）]|([A-Z])(?:[.):](?=\s)|[、．]))")
_LEAD_IN = re.compile(r"(?:(?:options|(?:answer )?choices|选项)[:：])?\s*\Z", re.IGNORECASE)
_ANSWER_CUE = re.compile(r"(?:answer|a|答案)[:：]", re.IGNORECASE)
_TEXT_MEMBERS = ("text", "option", "choice", "content", "value", "answer")
_IMAGE_MEMBERS = ("image", "images", "img", "imagepath", "imageurl")
_LABEL_MEMBERS = ("label", "key", "letter", "id")
_FLAG_MEMBERS = ("correct", "iscorrect", "score", "labels")


class Found(NamedTuple):
    options: list[str]
    form: dict[str, Any]  # What it shows of the layout's `Options`.
    labels: Sequence[str] = ()  # Where the file gives each option a label of its own.
    marked: Sequence[int] | None = None  # Where the file marks the right ones.
    stem: str | None = None  # The question without options that were inside it.


def from_columns(fields: Mapping[str, Any], columns: Sequence[str], *, verbatim: bool) -> Found:
    options = [as_text(without_nan(fields.get(column)), column) for column in columns]
    while options and not options[-1].strip():  # An empty cell further in stays, or the key would shift.
        options.pop()
    return Found(options, {"style": "columns"}) if verbatim else _unlabelled(options, {"style": "columns"})


def from_value(value: Any, field: str, *, verbatim: bool = False) -> Found:
    if isinstance(value, str) and value.strip():
        return _from_text(as_text(value, field).strip(), field)
    if isinstance(value, dict):
        return _from_map(value, field)
    items = as_list(None if is_blank(value) else value, field)
    if items and all(isinstance(item, dict) for item in items):
        return _from_objects(items, field)
    options = [as_text(item, f"each of {field}") for item in items]
    return Found(options, {"style": "list"}) if verbatim else _unlabelled(options, {"style": "list"})


def beside(fields: Mapping[str, Any], columns: Sequence[str], right: str, question: str) -> Found:
    """Puts the right answer among the wrong ones. Its place is the same at every reading, and has no pattern."""
    values = [without_nan(fields.get(column)) for column in columns]
    # Under a singular name, a semicolon is part of the one answer. Under a plural one, a comma may part several.
    is_list = r"^\s*\[|[\n|;；,]" if plain(columns[0]).endswith(("s", "答案", "项")) else r"^\s*\[\s*[\"']"
    if len(columns) == 1 and (not isinstance(values[0], str) or re.search(is_list, values[0])):
        found = from_value(values[0], columns[0], verbatim=True)
    else:
        found = Found([as_text(value, column) for value, column in zip(values, columns, strict=True)], {})
    options = [option.strip() for option in found.options if option.strip()]
    given = without_nan(fields.get(right))
    answers = [
        text for each in (given if isinstance(given, list) else [given]) if (text := as_text(each, right).strip())
    ]
    if len(answers) != 1:
        return Found([*answers, *options], found.form, marked=range(len(answers)))
    [answer] = answers
    seed = unicodedata.normalize("NFKC", " ".join([question, answer, *options])).split()
    # "None of the above" stays last, whether it is right or wrong.
    places = len(options) + (not refer_to_each_other(options[-1:]))
    place = len(options) if refer_to_each_other([answer]) else int(digest(seed), 16) % places
    return Found([*options[:place], answer, *options[place:]], found.form, marked=[place])


def from_question(text: str) -> Found:
    """The last run of labels from A on: at the starts of lines, or else within one."""
    for pattern, separator in ((_LINE_LABEL, "\n"), (_RUN_IN_LABEL, " ")):
        if len(marks := _last_run(pattern, text)) > 1:
            ends = [*(mark.start() for mark in marks[1:]), len(text)]
            options = [text[mark.start() : end].strip() for mark, end in zip(marks, ends, strict=True)]
            head, tail = text[: marks[0].start()], ""
            if not any("\n" in option for option in options[:-1]):  # What follows the last is an instruction.
                options[-1], _, tail = options[-1].partition("\n")
            stem = _without_lead_in(head)
            found = _unlabelled(options, {"style": "inline", "separator": separator, "lead_in": head[len(stem) :]})
            is_cue = not tail.strip() or _ANSWER_CUE.fullmatch(tail.strip())
            return found._replace(stem=stem if is_cue else f"{stem}\n{tail.strip()}")
    return Found([], {})


def _without_lead_in(head: str) -> str:
    head = head.rstrip()
    return (head[:-20] + _LEAD_IN.sub("", head[-20:])).rstrip()


def _last_run(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    best: list[re.Match[str]] = []
    run: list[re.Match[str]] = []
    for mark in pattern.finditer(text):
        index = LETTERS.index((mark[1] or mark[2]).upper())
        if index == 0:
            run = [mark]
        elif index == len(run):
            run.append(mark)
            best = run
    return best


def _unlabelled(options: list[str], form: dict[str, Any]) -> Found:
    """Only labels that run in order through all the options count, so that "E. coli" stays whole."""
    first = options and (LABEL.match(options[0]) or _DIGIT_LABEL.match(options[0]))
    if not first or (start := first[1] or first[2]) not in ("A", "a", "1") or len(options) > len(LETTERS):
        return Found(options, form)
    if kind_of_file(options[0]) and not kind_of_file(options[0][first.end() :]):  # a.png and b.png
        return Found(options, form)
    texts = []
    for position, option in enumerate(options):
        label = first.re.match(option)
        if not label or (label[1] or label[2]).upper() != (str(position + 1) if start == "1" else LETTERS[position]):
            return Found(options, form)
        texts.append(option[label.end() :])
    return Found(texts, form | {"label": first[0].lstrip().replace(start, "{}"), "alphabet": start})


def _from_objects(items: list[dict[str, Any]], field: str) -> Found:
    text, label, flag = (named(items[0], names) for names in (_TEXT_MEMBERS, _LABEL_MEMBERS, _FLAG_MEMBERS))
    pictures = [image_columns.items([item[name] for name in named(item, _IMAGE_MEMBERS)][:1]) for item in items]
    if not (text or all(pictures)):
        raise BadValueError(f'each of {field} must be text, or an object with "text"')
    text = text or ["text"]
    options = [  # The reader of images takes them from there.
        " ".join(filter(None, [as_text(item.get(text[0]), f"each of {field}"), *(f"![](<{each}>)" for each in own)]))
        for item, own in zip(items, pictures, strict=True)
    ]
    labels = [as_text(item.get(label[0]), "a label") for item in items] if label else []
    form = {"style": "objects", "text_member": text[0], "label_member": label[0] if label else ""}
    form["flag_member"] = flag[0] if flag else ""
    marked = _marked([item.get(flag[0]) for item in items]) if flag else None
    return Found(options, form | _alphabet(labels), labels, marked)


def _from_map(members: dict[str, Any], field: str) -> Found:
    texts = [name for name in named(members, (*_TEXT_MEMBERS, "choices")) if isinstance(members[name], list)]
    if texts:
        options = [as_text(item, f"each of {field}") for item in members[texts[0]]]
        beside = [name for name in named(members, (*_LABEL_MEMBERS, *_FLAG_MEMBERS)) if members[name]]
        values = as_list(members[beside[0]], f"the labels of {field}") if beside else []
        if values and len(values) != len(options):
            raise BadValueError(f"{field} has {len(options)} texts and {len(values)} labels")
        form = {"style": "parallel", "text_member": texts[0], "label_member": beside[0] if beside else ""}
        if beside and named(beside[:1], _FLAG_MEMBERS):
            return Found(options, form | {"label_member": "", "flag_member": beside[0]}, marked=_marked(values))
        labels = [as_text(value, "a label") for value in values]
        return Found(options, form | _alphabet(labels), labels)
    names = sorted(members, key=lambda name: (len(name), name.upper()))
    is_lettered = len(names) > 1 and [name.upper() for name in names] == list(LETTERS[: len(names)])
    are_scores = all(isinstance(value, int | float) and 0 <= value <= 1 for value in members.values())
    if are_scores and members and not (is_lettered and sum(members.values()) != 1):
        options = [as_text(name, f"each of {field}") for name in members]
        return Found(options, {"style": "scores"}, marked=_marked(list(members.values())))
    labels = [name for name in (names if is_lettered else members) if members[name] is not None]
    options = [as_text(members[label], f"each of {field}") for label in labels]
    return Found(options, {"style": "by_label"} | _alphabet(labels), labels)


def _alphabet(labels: Sequence[str]) -> dict[str, str]:
    return {"alphabet": labels[0]} if labels and labels[0] in ("A", "a", "0", "1") else {}


def _marked(flags: Sequence[Any]) -> list[int]:
    return [index for index, flag in enumerate(flags) if flag in (1, "1", "true", "True")]


def _from_text(text: str, field: str) -> Found:
    if len(text) > limits.MAX_QUESTION_BYTES:
        raise BadValueError(f"{field} is larger than {limits.MAX_QUESTION_BYTES // 1024} KiB")
    if text[0] in "[{(" and (parsed := literal(text)):
        value, style = parsed
        if isinstance(value, list | tuple):  # A list within the list is one option, as it is written.
            value = [str(item) if isinstance(item, list | tuple | bool) else item for item in value]
        found = from_value(value, field)
        return found._replace(form=found.form | {"style": style}) if found.form["style"] == "list" else found
    if (found := from_question(text)).options and not found.stem:
        options = [option.rstrip(",;|； ") or option for option in found.options] if "\n" not in text else found.options
        return Found(options, found.form | {"style": "joined"})
    for separator in ("\n", "|", ";", "；"):
        if separator in text and not text.startswith("["):
            parts = [part.strip() for part in text.strip(separator).split(separator)]
            return _unlabelled(parts, {"style": "joined", "separator": separator})
    raise BadValueError(f'{field} must be a list, but is "{text[:60]}"')


def literal(text: str, parse_float: Callable[[str], object] = str) -> tuple[Any, str] | None:
    """The value that a text spells in JSON or Python, and which of the two styles that is."""
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=parse_float), "json_text"
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError, tokenize.TokenError):  # noqa: SIM117
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About the backslashes of LaTeX.
            value = ast.literal_eval(_with_commas(text))
            if isinstance(value, list | tuple) or (isinstance(value, dict) and all(type(key) is str for key in value)):
                return value, "python_text"
    return None


def _with_commas(text: str) -> str:
    """numpy prints ['a' 'b'], which Python would read as the one string 'ab'."""
    if not re.search(r"""['"]\s+['"]""", text):
        return text
    parts, previous = [], 0
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.string.strip():
            parts.append(f",{token.string}" if token.type == previous == tokenize.STRING else token.string)
            previous = token.type
    return "".join(parts)
