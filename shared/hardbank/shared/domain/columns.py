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
    r"(?:^|_)(?:passage|context|story|stories|article|paragraph|sub_?title|sub|transcript|transcription|asr|dialog"
    r"|dialogue|hint)s?(?:_(?:text|content|en|zh)|_?[0-9])?$|(?:材料|文章|短文|原文|字幕|段落|上下文|对话|故事)(?:内容)?$"
)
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
STRETCH = re.compile(r"(?:video_|clip_|time_)?(?:segment|bounds?)|time_range|clip_range")


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """The same for "Flores Passage", "flores-passage" and "floresPassage"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", "_", spaced).strip("_").casefold()


def kind_of_file(value: Any) -> str:
    """One of "video", "image", "audio" and "text" for a file's name, and otherwise empty."""
    found = _FILE.fullmatch(value.strip()) if isinstance(value, str) and len(value) < 512 else None
    return found.lastgroup or "" if found else ""


@lru_cache(maxsize=4096)
def tells_the_key(name: str) -> bool:
    return bool(_TELLS_THE_KEY.search(words(name)))


@lru_cache(maxsize=4096)
def names_a_passage(name: str, *, has_video: bool) -> bool:
    found = _PASSAGE.search(words(name)) or (not has_video and _PASSAGE_IF_NO_VIDEO.search(words(name)))
    return bool(found) and not tells_the_key(name)


def is_prose(value: Any) -> bool:
    """Whether it holds running text, and not only a label, a number or a file's name."""
    if isinstance(value, list | dict):
        return any(map(is_prose, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_PROSE.search(value[:1000])) and not kind_of_file(value)


def repeats(value: Any, wording: str) -> bool:
    """Whether a field adds nothing to the wording: it is part of it, or a prompt that was built around it."""
    if not isinstance(value, str):
        return False
    text = value.strip()
    return text in wording or (len(wording) > len(text) / 4 and wording.strip() in text)
