"""Refuses a campaign whose models would not be shown what its questions need, or else words the warnings."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from hardbank.shared import names, wording
from hardbank.shared.domain import images
from hardbank.shared.domain.campaigns import lacks_vision, spec_of
from hardbank.shared.domain.columns import words
from hardbank.shared.domain.needs import KINDS, Need, unmet_needs
from hardbank.shared.domain.questions import has_material
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.model_pb2 import ModelInfo
from hardbank.v1.question_pb2 import Question

_MOST_NAMED = 5
_NEARLY_ALL = 0.75
_OWN_COPY = " Your agent needs a copy of its own."
_THINGS = {"video": "a video", "image": "an image", "audio": "audio", "passage": "a passage"}


@dataclass
class Unshown:
    """Gathers the needs of the questions to ask."""

    questions: int = 0
    ids: dict[Need, list[str]] = field(default_factory=lambda: defaultdict(list))
    lost_images: list[str] = field(default_factory=list)  # Why, for each question that lacks one.
    having: Counter[str] = field(default_factory=Counter)  # How many have each kind of material.
    bare: list[str] = field(default_factory=list)  # Those that have none.

    def add(self, question: Question) -> None:
        self.questions += 1
        for need in unmet_needs(question):
            self.ids[need].append(question.question_id)
        if not has_material(question):
            self.bare.append(question.question_id)
            return
        parts = {"video": question.video_id, "image": question.images, "passage": question.passage}
        self.having.update(kind for kind, part in parts.items() if part)
        if problem := images.problem(question):
            self.lost_images.append(f"{question.question_id}, where {problem}")

    def settle(self, campaign: Campaign, videos: int) -> None:
        """Raises, or adds warnings to the campaign. `videos` is how many the questions ask about."""
        waived = set(spec_of(campaign).ask_without)
        if unknown := waived - set(KINDS):
            raise InvalidInputError(f'ask_without takes {", ".join(KINDS)}, not "{min(unknown)}"', reason="BAD_SETTING")
        solvers = [campaign.solver, campaign.holdout, *campaign.panel, *campaign.more_holdouts]
        ours = any(each.needs_materials for each in solvers)
        has_agent = any(each.metered and not each.needs_materials for each in solvers)
        if videos and not campaign.material_set_id and (ours or campaign.checker.needs_materials):
            asks = f"the bank asks about {names.counted(videos, 'video')}"
            if "video" not in waived:
                raise InvalidInputError(
                    f"{asks}, and the {'solver' if ours else 'checker'} cannot answer without their materials. Give "
                    f"them {wording.given_with('--materials')}, or name another solver. {_go_on('them')}",
                    reason="NO_MATERIALS",
                )
            campaign.warnings.append(f"No video is shown, though {asks}. A miss may be for want of it.")
        elif videos and not campaign.material_set_id and has_agent:
            asks = f"the bank asks about {names.counted(videos, 'video')}, and there are no "
            asks += wording.either("--materials", "materials")
            campaign.warnings.append(f"Not shown, so a miss may mean nothing: {asks}.{_OWN_COPY}")
        self._settle_images(campaign, solvers, is_waived="image" in waived)
        if not (ours or any(each.metered for each in (*solvers, campaign.checker))):
            return  # Recorded answers were given elsewhere, with whatever their model was shown.
        found = [(kind, text) for kind, text in self._findings(plain=True) if ours and kind not in waived]
        if found:
            lines = [text for _, text in found[:_MOST_NAMED]]
            raise InvalidInputError(
                " ".join(["a model would miss questions for want of what it is not shown.", *lines, _go_on("it")]),
                reason="NOT_SHOWN",
            )
        own = _OWN_COPY if has_agent and not ours else ""
        for _, text in [*self._findings(plain=True), *self._findings(plain=False)][: 2 * _MOST_NAMED]:
            campaign.warnings.append(f"Not shown, so a miss may mean nothing: {text}{own}")

    def _settle_images(self, campaign: Campaign, solvers: list[ModelInfo], *, is_waived: bool) -> None:
        count = self.having["image"]
        campaign.without_images = is_waived and 0 < count == len(self.lost_images)
        # The local checker says that it cannot tell, which sends the question to a person.
        models = [*solvers, campaign.checker] if campaign.checker.metered else solvers
        if count and (blind := next(filter(lacks_vision, models), None)):
            cause = f"{blind.name} cannot see the images of {names.counted(count, 'question')}"
            if not is_waived:
                raise InvalidInputError(
                    f"{cause}. Name a vision model, in a profile whose frames is not 0. {_go_on('them')}",
                    reason="NOT_SHOWN",
                )
            campaign.warnings.append(f"Not shown, so a miss may mean nothing: {cause}.")

    def _findings(self, *, plain: bool) -> list[tuple[str, str]]:
        """Each with its kind. A few likely needs are chance, but those of most wordings are plain."""
        found = []
        if plain and 0 < self.having["image"] == len(self.lost_images):
            supply = f"Put the files beside the bank, or give them {wording.given_with('--materials')}."
            found.append(("image", f"No question has all its images, such as {self.lost_images[0]}. {supply}"))
        for kind, count in self.having.items() if self.bare and not plain else ():
            # A table often gives a video or a passage only in the first of its rows. Many banks have some images.
            if kind != "image" or count >= _NEARLY_ALL * self.questions:
                lacking = f"Other questions have {_THINGS[kind]}, but not {names.some(self.bare)}"
                found.append((kind, f"{lacking}. Is a cell empty?"))
        for need, ids in sorted(self.ids.items(), key=lambda pair: (-len(pair[1]), pair[0])):
            if not need.field and not need.is_plain and Need(need.kind) in self.ids:
                continue  # The plain finding of its kind says the same.
            if plain == (need.is_plain or (not need.field and 2 * len(ids) > self.questions)):
                found.append((need.kind, _describe(need, ids)))
        return found


def _describe(need: Need, ids: list[str]) -> str:
    whose = f"{names.counted(len(ids), 'question')} ({names.some(ids, 3)})"
    if need.kind == "time":
        what = f'The time under "{need.field}" does not bound the video of {whose}'
    elif need.field:
        what = f'"{need.field}" {"gives" if need.is_plain else "may give"} {_THINGS[need.kind]} for {whose}'
    else:
        what = f"{whose} refer{'s' * (len(ids) == 1)} to {_THINGS[need.kind]} that the bank does not give"
    column = "" if words(need.field).endswith(("_type", "modality")) else need.field
    return f"{what}. {_how_to_supply(need, wording.quoted(column or 'COLUMN'))}."


def _how_to_supply(need: Need, column: str) -> str:
    def named(meaning: str, value: str = column) -> str:
        return wording.option("--field", f"{meaning}={value}")

    if need.is_reference:
        return f"Put the text itself in a column, and name that with {named('passage', 'COLUMN')}"
    as_materials = wording.given_with("--materials")
    return {
        "video": f"Name its column with {named('video_id')}, and give the files {as_materials}",
        "image": f"Name its column with {named('images')}, and put the files beside the bank or give them "
        + as_materials,
        "audio": f"No model is given sound, so name a column of transcripts with {named('passage', 'COLUMN')}",
        "passage": f"Name its column with {named('passage')}",
        "time": f"If it is in seconds, name it with {named('time')}, or with {named('clip')} if it is a stretch",
    }[need.kind]


def _go_on(without: str) -> str:
    return f"To go on without {without}, {wording.turn_on('--ask-anyway')}"
