"""Finds what a question needs and would not be shown: a video, an image, audio, a passage or a bound in time."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

from hardbank.shared.domain.columns import (
    STRETCH,
    TIME,
    is_prose,
    kind_of_file,
    names_a_passage,
    repeats,
    tells_the_key,
    words,
)
from hardbank.shared.domain.images import from_reference
from hardbank.shared.domain.questions import has_material
from hardbank.v1.question_pb2 import Question

KINDS = ("video", "image", "audio", "passage", "time")

_MEDIA = {
    "video": "video|movie_clip|video_clip",
    "image": "image|img|picture|photo|figure|diagram|screenshot|图片",
    "audio": "audio|sound|speech|wav|音频",
}
_MEDIA_FIELD = re.compile(
    "(?:{})s?(?:_?[0-9]+|_?(?:path|url|link|file|file_?name|name|id|base64|bytes)s?)?".format(
        "|".join(f"(?P<{kind}>{names})" for kind, names in _MEDIA.items())
    )
)
_ALSO_LABELS = ("sound", "speech", "figure")
_MEDIA_TYPE_FIELD = re.compile(r"(?:data|media|input)_type|modality")
_LINK = re.compile(r"data:(image|audio|video)/|https?://(?:\w+\.)?(youtube\.com|youtu\.be|vimeo\.com|bilibili\.com)/")
_OTHER_TIME_FIELD = re.compile(
    r"(?:(?:clip|video|segment|frame)_)?(?:time|time_?stamps?|ts|start|begin|end|stop)(?:_(?:time|time_?stamp|frame))?"
    r"(?:_(?:s|secs?|seconds|ms|idx|index))?|\w+_frame|(?:开始|结束|提问)?时间"
)
_NAMES_A_SCENE = re.compile(r"(?:scene|episode|movie|clip|recording)_(?:id|name)")
_PLACE_OF_TEXT = re.compile(r"_(?:path|file|file_?name|url|link|id)s?$")
_DOCUMENT = re.compile(r"(?!https?:)[^\n]{1,500}\.(?:pdf|docx?|md|html?|txt|srt|vtt|json)", re.IGNORECASE)
_SPEECH = re.compile(r"(?:^|_)(?:caption|narration|script|lyric|conversation|whisper|speech)s?(?:_text)?$")
_TIMED = re.compile(r"""[0-9] *--> *[0-9]|["'](?:start|start_time|from|timestamp)["']:|^\{["'][0-9]|^\[+[0-9]""")
_ABOUT_A_VIDEO = re.compile(r"fps|frame_(?:count|rate)|num_frames|time_reference|video_\w+")
_SECONDS = r"""\s*["']?[0-9]{1,7}(?::[0-9]{2}){0,2}(?:\.[0-9]+)? ?(?:m?s|secs?|seconds?|秒)?["']?\s*"""
_A_TIME = re.compile(rf"[\[(]*{_SECONDS}(?P<second>(?:-->|[-–~,]|to){_SECONDS})?(?:[\])]?\Z|\][\],])")  # And no date.
_CLOCK = re.compile(r"0?0:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?")
_EMBEDDED_IMAGE = re.compile(
    r"<\|?image[ _]?(?:[0-9]*|here|pad|token)\|?>|\[image ?[0-9]*\]|<img\s[^<>]*src=|<img>[^<>]+</img>"
    r"|!\[[^\]]{0,80}\]\([^)]|\\includegraphics[\[{]",
    re.IGNORECASE,
)
_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
_THE = (
    r"\b(?:(?:in|of|from|on|during|throughout|to|watch|see|read|does|did) th(?:e|is)|^th(?:e|is)) "
    r"(?:(?:given|provided|attached|following|above) )?"
)
_NOT_A_PHRASE = r"\b(?! (?:of|games?|industry|market|card|store)\b|-)"
_NOUNS = {
    "video": "video|clip|footage",
    "image": "image|picture|photo|photograph|figure|diagram|chart|screenshot",
    "audio": "audio|recording",
    "passage": "passage|article|story|excerpt|paragraph",
}
_SPOKEN_OF = (  # Compiled on first use, since that is slow.
    rf"{_THE}(?:{'|'.join(f'(?P<{kind}>{nouns})' for kind, nouns in _NOUNS.items())}){_NOT_A_PHRASE}"
    r"|(?P<image_2>\b(?:image|figure|picture|diagram|chart) (?:shown )?(?:above|below)\b"
    r"|如图|(?<![地意试企])图中|图片中|[上下]图)"
    r"|(?P<video_2><video[ _]?[0-9]*>|视频[中里])|(?P<audio_2><audio[ _]?[0-9]*>|[音录][频音][中里])"
    r"|(?P<passage_2>根据(?:材料|短文|文章|原文)|(?<![中英日论])文中|\b(?:text|table) (?:above|below)\b"
    r"|\b(?:according to|based on) the text\b)"
)
# Every match of that holds one of these, which are much quicker to look for.
_SIGNS = (*"|".join(_NOUNS.values()).split("|"), "text", "table", "图", "中", "里", "根据")
_MAY_QUOTE = re.compile(r'\n|["“「].{40}|[:：].{40}|.{300}')  # A wording that may hold its own passage.
_NOTHING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "-1", "none", "false", "no", "[]", "0"}
_SENTENCES = re.compile(r".{200}|.{20}[.!。！]\s*\Z", re.DOTALL)  # Other text under an unknown name is a label.


class Need(NamedTuple):
    kind: str  # One of KINDS.
    field: str = ""  # The carried field that shows it. Empty when the wording does.
    is_plain: bool = True  # Otherwise it is only likely.
    is_reference: bool = False  # The field says where a passage is, and does not hold it.


def unmet_needs(question: Question) -> set[Need]:
    needs = set(_in_wording(question))
    for name, value in _fields(json.loads(question.extra_json)) if question.extra_json else ():
        if value and (not isinstance(value, str) or value.strip().lower() not in _NOTHING):
            needs.update(_in_field(question, name, value))
    return needs


def _fields(extras: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """With those inside an object such as "metadata", as metadata.video."""
    for name, value in extras.items():
        if isinstance(value, dict) and words(name) in ("metadata", "meta", "meta_data", "info"):
            yield from ((f"{name}.{inner}", part) for inner, part in value.items())
        else:
            yield name, value


def _in_wording(question: Question) -> Iterator[Need]:
    options = question.options[:]
    texts = _CODE.sub("", "\n".join([question.passage, question.question, *options]))
    if not question.images and (mark := _EMBEDDED_IMAGE.search(texts)):
        if not question.video_id:
            yield Need("image")
        elif mark[0].lower() != "<image>":  # Alone, that is also where prompts put a video.
            yield Need("image", is_plain=False)
    if list(map(kind_of_file, options)).count("image") >= max(2, len(options) - 1):
        yield Need("image", is_plain=not question.images)
    if has_material(question):
        return  # Any of these may be what the wording means.
    lower = _CODE.sub("", question.question).lower()
    for found in re.finditer(_SPOKEN_OF, lower) if any(map(lower.__contains__, _SIGNS)) else ():
        kind = str(found.lastgroup).removesuffix("_2")
        if kind != "passage" or not _MAY_QUOTE.search(question.question):
            yield Need(kind, is_plain=False)


def _in_field(question: Question, name: str, value: Any) -> Iterator[Need]:
    has_video = bool(question.video_id)
    own = name.rpartition(".")[2]
    if kind := _medium(own, value):
        if kind == "video" and has_video:
            if _is_another_video(value, question.video_id):
                yield Need(kind, name, is_plain=False)
        elif kind == "image" and question.images:
            if _is_another_image(own, value, question) and not tells_the_key(name):
                yield Need(kind, name, is_plain=False)
        elif not tells_the_key(name):
            is_a_word = isinstance(value, str) and value.isalpha() and words(own) in _ALSO_LABELS
            # Beside a video, it may be its cover or its sound. A word, as in "sound": "loud", may be a label.
            yield Need(kind, name, is_plain=not (has_video or is_a_word))
    elif (is_plain := _names_a_time(own)) is not None:
        if has_video and not question.HasField("clip") and (time := _A_TIME.match(str(value))):
            # One number is no stretch, and under "segment" it only counts them.
            yield Need("time", name, is_plain and bool(time["second"] or not STRETCH.fullmatch(words(own))))
        elif is_plain and not has_video and _CLOCK.fullmatch(str(value)):  # A time in a video that is not named.
            yield Need("video", is_plain=False)
    elif _ABOUT_A_VIDEO.fullmatch(words(own)) and not has_material(question):
        yield Need("video", is_plain=False)
    elif _NAMES_A_SCENE.fullmatch(words(own)) and not has_material(question):
        yield Need("video", name, is_plain=False)
    elif not (question.passage or tells_the_key(name)):
        yield from _in_text(question, name, value) if is_prose(value) else _in_reference(question, name, value)


def _in_text(question: Question, name: str, value: Any) -> Iterator[Need]:
    own, has_video = name.rpartition(".")[2], bool(question.video_id)
    if repeats(own, value, question.question):
        return
    is_timed = bool(_TIMED.search(str(value)[:500]))
    if names_a_passage(own, has_video=has_video):
        yield Need("passage", name, not (is_timed and question.HasField("clip")))  # All lines may lie outside it.
    elif (_SPEECH.search(words(own)) or "-->" in str(value)) if has_video else _holds_sentences(value, question):
        yield Need("passage", name, is_plain=False)


def _in_reference(question: Question, name: str, value: Any) -> Iterator[Need]:
    """A passage's file, link or id. Beside a video, such a file is among the materials."""
    own = words(name.rpartition(".")[2])
    subject = _PLACE_OF_TEXT.sub("", own)
    if has_material(question) or not (subject == "pdf" or names_a_passage(subject, has_video=False)):
        return
    is_file, is_passage = bool(_DOCUMENT.fullmatch(str(value))), names_a_passage(subject, has_video=True)
    if is_file or (is_passage and subject != own):  # A link or an id may only credit the source.
        yield Need("passage", name, is_file and is_passage, is_reference=True)


def _holds_sentences(value: Any, question: Question) -> bool:
    if isinstance(value, dict):
        return any(_holds_sentences(part, question) for name, part in value.items() if not tells_the_key(name))
    if isinstance(value, list):
        return any(_holds_sentences(part, question) for part in value)
    is_text = isinstance(value, str) and is_prose(value) and value not in question.options
    return is_text and bool(_SENTENCES.search(value[:200])) and not repeats("", value, question.question)


def _medium(name: str, value: Any) -> str:
    """What kind of thing the field gives, or stands for. Empty when it is no video, image or audio."""
    first = value[0] if isinstance(value, list) else value.get("path") if isinstance(value, dict) else value
    if isinstance(first, str):
        if link := _LINK.match(first):
            return link[1] or "video"
        if (kind := kind_of_file(first)) in _MEDIA:
            return kind
        if first.lower() in _MEDIA and _MEDIA_TYPE_FIELD.fullmatch(words(name)):
            return first.lower()
    named = _MEDIA_FIELD.fullmatch(words(name))
    return str(named.lastgroup) if named and not is_prose(value) else ""


def _is_another_image(name: str, value: Any, question: Question) -> bool:
    """A field such as image_path, or an address, gives the same image in another way."""
    first = str(value[0] if isinstance(value, list) else value)
    if _MEDIA_FIELD.fullmatch(words(name)) or re.search("unshown|thumbnail", name) or "://" in first:
        return False
    if stored := from_reference(first):
        return all(stored.sha256 != image.sha256 for image in question.images)
    stems = {PureWindowsPath(image.name).stem for image in question.images}  # Images in cells have no names.
    return all(stems) and kind_of_file(first) == "image" and PureWindowsPath(first).stem not in stems


def _is_another_video(value: Any, video_id: str) -> bool:
    if kind_of_file(value) != "video":
        return False
    one, other = PurePosixPath(value).stem, PurePosixPath(video_id).stem
    return one not in video_id and other not in value


@lru_cache(maxsize=4096)
def _names_a_time(name: str) -> bool | None:
    """Whether it plainly does. None when it does not at all."""
    if TIME.fullmatch(words(name)) or STRETCH.fullmatch(words(name)):
        return True
    return False if _OTHER_TIME_FIELD.fullmatch(words(name)) else None
