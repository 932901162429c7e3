"""What a bank's field holds, judged by its name and value. Readers take such fields, and admission looks for them."""

import re
import unicodedata
from functools import lru_cache
from typing import Any

_ENDINGS = {
    "video": "mp4|m4v|mkv|webm|avi|mov|flv|wmv|mpe?g|ts|ogv|3gp",
    "image": "png|jpe?g|gif|bmp|webp|tiff?|svg",
    "audio": "wav|mp3|flac|ogg|m4a|aac|opus",
    "text": "srt|vtt|ass|json|txt",
}
_FILE = re.compile(
    rf"[^\n]{{0,500}}[^\s.]\.(?:{'|'.join(f'(?P<{k}>{v})' for k, v in _ENDINGS.items())})", re.IGNORECASE
)
_PASSAGE = re.compile(
    r"(?:^|_)(?:passage|context|story|stories|article|paragraph|sub_?title|subs|srt|vtt|transcript|transcription|asr"
    r"|dialog|dialogue|utterance|hint)s?(?:_(?:text|content|body|str|en|zh)|_?[0-9])?$|^(?:speech|audio)_text$"
    r"|(?:材料|文章|短文|原文|字幕|段落|上下文|对话|故事)(?:内容)?$"
)
_PASSAGE_IF_VIDEO = re.compile(r"sub|speech")  # Elsewhere, these may be a subject or a part of speech.
# Beside a video, these more often describe it than belong to the question.
_PASSAGE_IF_NO_VIDEO = re.compile(
    r"(?:^|_)(?:document|doc|premise|background|scenario|situation|vignette|narrative|excerpt|reading|stimulus)s?"
    r"(?:_(?:text|content|info))?$|^(?:text|content|背景|文本)$"
)
_TELLS_THE_KEY = re.compile(
    r"^exp$|answer|gold|evidence|support|expla|rational|reason|solution|analysis|cot|lecture|response|reply|output|pred"
    r"|generat|completion|correct|comment|note|解析|答案"
)
_PROSE = re.compile(r"\S+\s+\S+\s+\S|\w[.!?。！？]\Z|[\u3040-\u9fff\u0e00-\u0e7f]{5}")
# The moment at which a question is asked, as streaming benchmarks name it.
TIME = re.compile(
    r"(?:time_?stamp|real_?time|(?:question|query|ask|asked|current)_?(?:time_?stamp|time|at))(?:_sec|_s)?"
)
# A clip's bounds under rarer names. With "clip" or "video" before them, they may count from a longer video's start.
_UNIT = r"(?:_(?:time|time_?stamp))?(?:_(?:s|secs?|seconds))?"
START, END = re.compile(rf"(?:start|begin){_UNIT}"), re.compile(rf"(?:end|stop){_UNIT}")
STRETCH = re.compile(r"(?:video_|clip_|time_)?(?:segment|bounds?)|time_range|clip_range")


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """The same for "Flores Passage", "flores-passage" and "floresPassage"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", "_", spaced).strip("_").casefold()


def kind_of_file(value: Any) -> str:
    """One of "video", "image", "audio" and "text" for a file's name, and otherwise empty."""
    found = _FILE.fullmatch(value.strip()) if isinstance(value, str) and len(value) < 512 and "." in value else None
    return found.lastgroup or "" if found else ""


@lru_cache(maxsize=4096)
def tells_the_key(name: str) -> bool:
    return bool(_TELLS_THE_KEY.search(words(name)))


@lru_cache(maxsize=4096)
def names_a_passage(name: str, *, has_video: bool) -> bool:
    looser = _PASSAGE_IF_VIDEO.fullmatch if has_video else _PASSAGE_IF_NO_VIDEO.search
    return bool(_PASSAGE.search(words(name)) or looser(words(name))) and not tells_the_key(name)


def is_prose(value: Any) -> bool:
    """Whether it holds running text, and not only a label, a number or a file's name."""
    if isinstance(value, list | dict):
        return any(map(is_prose, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_PROSE.search(value[:1000])) and not kind_of_file(value)


def repeats(name: str, value: Any, wording: str) -> bool:
    """Whether a field adds nothing to the wording: it is part of it, or a prompt that was built around it.

    Under a name such as "story", text that quotes the question is still a passage.
    """
    if not isinstance(value, str):
        return False
    text = value.strip()
    is_prompt = len(wording) > len(text) / 4 and wording.strip() in text
    return text in wording or (is_prompt and not names_a_passage(name, has_video=True))
