"""Model-written questions for review. A decision holds for its question everywhere, so each is unlike any other."""

import uuid

from hardbank.v1.question_pb2 import Question
from tests.support import banks
from tests.support.scripts import draft, roles

# Drafts that differ only in random tokens now and then embed so alike that one counts as a repeat.
_SUBJECTS = [
    *("road sign", "kitchen tool", "zoo animal", "piano chord", "garden plant", "football shirt"),
    *("river boat", "wall clock", "birthday cake", "library book", "winter coat", "oil painting"),
]


def unique(count=1, **fields):
    """As `banks.plain`."""
    mark = uuid.uuid4().hex[:8]
    return [each | {"question": f"In room x{mark}: {each['question']}"} for each in banks.plain(count, **fields)]


def doubted(client, **options):
    """An open request about a question of no campaign."""
    record = unique(question_id=options.pop("question_id", "q0"))[0] | options.pop("fields", {})
    return client.reviews.request(Question(**record), "Two options may be right.", **options)


class Drafting:
    """A writer whose first drafts need a person, and a solver that finds the input easy and misses every draft.

    `flaws` has one entry for each of those drafts: "doubt", or "unsafe".
    """

    def __init__(self, *flaws):
        self.script = roles(solver=self._solve, question=self._write, mirror=lambda _: {"decline_reason": "too vague"})
        # The material is part of a question's hash.
        self.cues = banks.timeline([f"lifts the crate marked k{uuid.uuid4().hex[:6]}x" for _ in range(30)])
        self.picks = {}
        self._flaws = list(flaws)
        self._written = {}

    def _write(self, request):
        written = draft(request)
        first = written["options"][0]
        if first not in self._written:
            subject = _SUBJECTS[len(self._written) % len(_SUBJECTS)]
            written["question"] = written["question"].replace("sign", subject)
            flaw = self._flaws.pop(0) if self._flaws else ""
            if flaw == "unsafe":
                written["question"] = written["question"].replace("?", " to the idiot?")
            elif flaw:
                written["request_human_review"] = {"reason": "The sign is blurred."}
            self._written[first] = written
            self.picks[first] = written["options"][1]
        return self._written[first]

    def _solve(self, request):
        return {"answer": next((pick for key, pick in self.picks.items() if key in request.text), "A")}


def easy(count):
    return unique(count, video_id="v1", task_type="Counting", answer="A")
