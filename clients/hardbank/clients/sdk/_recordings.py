"""Reads the recorded solvers and leaderboards that a request names, checks that they fit, and uploads them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from hardbank.clients.formats.predictions.agreement import checked
from hardbank.clients.formats.predictions.fit import require_fit_all
from hardbank.clients.formats.predictions.leaderboard import model_name, read_leaderboard
from hardbank.clients.formats.predictions.reader import read_predictions
from hardbank.clients.formats.predictions.recording import Recording
from hardbank.clients.sdk._connection import Stubs
from hardbank.shared import limits
from hardbank.shared.batching import chunks
from hardbank.shared.config.profiles import FROM_FILES, LEADERBOARD, RECORDED
from hardbank.shared.config.settings import Profile
from hardbank.shared.domain.questions import of_task_types
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.campaign_pb2 import HardenSettings, HardenSpec
from hardbank.v1.model_pb2 import ModelSpec
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_store_pb2 import UploadPredictionsRequest


class Recordings:
    """Replaces each leaderboard in `spec` by its models. A server reads no files, so `upload` gives each an id."""

    def __init__(
        self,
        spec: HardenSpec,
        bank: Sequence[Question],
        profiles: Mapping[str, Profile],
        warn: Callable[[str], None],
        encoding: str | None,
        *,
        calibrates: bool,
        formats: Sequence[str] = (),
    ) -> None:
        self._spec, self._bank, self._profiles, self._warn, self._encoding = spec, bank, profiles, warn, encoding
        self._recordings: dict[str, Recording] = {}  # By what messages call each.
        self._names: dict[str, str] = {}  # By the spec that stands for each until it is uploaded.
        self._must_fit: set[str] = set()
        solvers = self._read([spec.solver, *spec.panel], by_name=calibrates)
        holdouts = self._read([spec.holdout, *spec.more_holdouts], by_name=calibrates or bool(spec.more_holdouts))
        checker, *more = self._read([spec.checker], by_name=True)
        if more:
            raise InvalidInputError("the checker is one model, so it cannot be a leaderboard", reason="BAD_SETTING")
        for field in ("solver", "panel", "holdout", "more_holdouts", "checker"):
            spec.ClearField(field)
        spec.MergeFrom(HardenSpec(solver=solvers[0], panel=solvers[1:], checker=checker))
        spec.MergeFrom(HardenSpec(holdout=holdouts[0], more_holdouts=holdouts[1:]))
        self._recordings = checked(self._recordings, bank, formats, warn)
        self._check_fit(warn_only=False)
        self._check_fit(warn_only=True)

    def upload(self, stubs: Stubs) -> None:
        spec = self._spec
        for model in (spec.solver, spec.checker, spec.holdout, *spec.panel, *spec.more_holdouts):
            if model.spec in self._names:
                predictions = self._recordings[self._names[model.spec]]
                answers = (UploadPredictionsRequest(predictions=chunk) for chunk in chunks(predictions, 20_000))
                model.spec = RECORDED + stubs.verdict_store.UploadPredictions(answers).predictions_id

    def _read(self, models: Iterable[ModelSpec], *, by_name: bool) -> list[ModelSpec]:
        """With `by_name`, a single recording is treated as a leaderboard's: it goes by its name and must fit."""
        found = []
        for model in models:
            profile = self._profiles.get(model.spec)
            named = profile.spec if profile and profile.spec.startswith(FROM_FILES) else model.spec
            path = Path(named.partition(":")[2]).expanduser()
            if named in FROM_FILES:
                raise InvalidInputError(f'"{named}" needs a path after the colon', reason="BAD_SETTING")
            if named.startswith(LEADERBOARD):
                board = read_leaderboard(path, self._bank, self._warn, self._encoding)
                found += [self._add(name, each, model.revision, by_name=True) for name, each in board.items()]
            elif named.startswith(RECORDED):
                predictions = read_predictions(path, self._bank, self._warn, self._encoding)
                name = (model.spec if profile else model_name(path.resolve().name)) if by_name else str(path)
                found.append(self._add(name, predictions, model.revision, by_name=by_name))
            else:
                found.append(ModelSpec(spec=model.spec, revision=model.revision))
        return found

    def _add(self, name: str, recording: Recording, revision: str, *, by_name: bool) -> ModelSpec:
        spec = f"{RECORDED}{len(self._names)}"
        own = self._names[spec] = f"{name} ({len(self._names) + 1})" if name in self._recordings else name
        self._recordings[own] = recording
        if by_name:
            self._must_fit.add(own)
        return ModelSpec(spec=spec, revision=revision, name=name if by_name else _file_label(name))

    def _check_fit(self, *, warn_only: bool) -> None:
        """They need cover only the questions that will be asked. If there are none, the server says why."""
        recordings = {name: each for name, each in self._recordings.items() if (name in self._must_fit) != warn_only}
        asked = _gated(self._bank, self._spec.settings)
        if left_out := {each.question_id for each in self._bank} - {each.question_id for each in asked}:
            recordings = {name: each.without(left_out) for name, each in recordings.items()}
        if recordings and asked:
            has_others = len(recordings) < len(self._recordings)
            require_fit_all(recordings, asked, self._warn, warn_only=warn_only, has_others=has_others)


def _file_label(path: str) -> str:
    """What reports call a single recording, within the bounds of a model's name."""
    return "".join(filter(str.isprintable, RECORDED + Path(path).name))[: limits.MAX_ID_LENGTH]


def _gated(bank: Sequence[Question], settings: HardenSettings) -> Sequence[Question]:
    return [each for each in bank if of_task_types(each, settings.filter_task_types)][: max(settings.limit, 0) or None]
