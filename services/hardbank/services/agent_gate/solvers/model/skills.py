"""Skills: short advice for one kind of question. A skill's file may open with a line of keywords."""

import re

from hardbank.shared.models.prompts import Prompts

_KEYWORDS = re.compile(r"keywords:(.*)\n?", re.IGNORECASE)
_LEAST_LENGTH_IN_WORDING = 3  # Shorter keywords are a benchmark's type codes, such as "do".


class Skills:
    def __init__(self, prompts: Prompts) -> None:
        self.advice: dict[str, str] = {}
        self._keywords: dict[str, list[str]] = {}
        for name, text in prompts.group("skills").items():
            found = _KEYWORDS.match(text)
            self.advice[name] = text[found.end() if found else 0 :].strip()
            self._keywords[name] = (
                [word.strip().lower() for word in found[1].split(",") if word.strip()] if found else []
            )

    def route(self, task_type: str, question: str) -> str | None:
        """The skill named as the task type is, or else the one whose keyword comes first in it, or in the wording."""
        named = next((name for name in self.advice if _words(name) == _words(task_type)), None)
        return (
            named
            or self._first_in(_words(task_type), codes_too=True)
            or self._first_in(question.lower(), codes_too=False)
        )

    def _first_in(self, text: str, *, codes_too: bool) -> str | None:
        places = [
            (found.start(), name)
            for name, keywords in self._keywords.items()
            for word in keywords
            if (codes_too or len(word.encode()) >= _LEAST_LENGTH_IN_WORDING)
            and (found := re.search(rf"(?<![a-z]){re.escape(word)}(?![a-z])", text))
        ]
        return min(places)[1] if places else None


def _words(name: str) -> str:
    return " ".join(re.split(r"[\s_-]+", name.lower())).strip()
