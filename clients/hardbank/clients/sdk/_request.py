"""Turns files and options into uploads and a request for a campaign."""

import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from hardbank.clients.formats.banks import read_bank_with_layout
from hardbank.clients.formats.predictions import read_predictions
from hardbank.clients.sdk._connection import Stubs
from hardbank.clients.sdk._materials import MaterialFiles
from hardbank.shared.bank_mapping import BankMapping
from hardbank.shared.batching import chunks
from hardbank.shared.call_limits import LimitOptions, call_limits
from hardbank.shared.config import Config, FilterSection
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.model_specs import RECORDED
from hardbank.v1.campaign_pb2 import HardenSettings, HardenSpec
from hardbank.v1.model_pb2 import ModelSpec
from hardbank.v1.orchestrator_pb2 import CreateCampaignRequest
from hardbank.v1.question_pb2 import Axis, WordPair
from hardbank.v1.verdict_store_pb2 import UploadBankRequest, UploadPredictionsRequest


class HardenOptions(LimitOptions, total=False):
    """The flags of `hardbank run`. What is left out or None comes from the config, or else takes its default."""

    materials: str | Path | None
    solver: str | None
    solver_revision: str | None
    writer: str | None
    captioner: str | None
    bank_format: BankMapping | None
    task_types: Sequence[str] | None
    rounds: int | None
    target_size: int | None
    limit: int | None
    max_steps: int | None
    keep_ungated: bool | None
    fresh: bool


class Submission:
    """Reads every file at once, so that a bad one is refused before a service starts."""

    def __init__(
        self,
        bank: Path,
        options: HardenOptions,
        config: Config,
        tell: Callable[[str], None],
        warn: Callable[[str], None],
        *,
        name: str | None = None,
    ) -> None:
        self._name = name or bank.stem
        mapping = config.hardbank.bank_format.overridden_by(options.get("bank_format"))
        self._questions, self._layout = read_bank_with_layout(bank, mapping, tell, warn)
        self._request = _request(options, config)
        solver = self._request.harden.solver
        if (profile := config.hardbank.profiles.get(solver.spec)) and profile.spec.startswith(RECORDED):
            solver.spec = profile.spec  # A server reads no files.
        recorded = solver.spec.startswith(RECORDED)
        self._predictions = (
            read_predictions(Path(solver.spec.removeprefix(RECORDED)).expanduser()) if recorded else None
        )
        self._materials = None
        if (materials := options.get("materials")) is not None:
            if videos := {question.video_id for question in self._questions} - {""}:
                self._materials = MaterialFiles(Path(materials), videos, config.hardbank.home, warn)
            else:
                warn(f"{materials} is not used, because no question of the bank has a video id.")

    def upload(self, stubs: Stubs) -> CreateCampaignRequest:
        spec = self._request.harden
        parts = (
            UploadBankRequest(name=self._name, questions=chunk, layout_json="" if at else self._layout)
            for at, chunk in enumerate(chunks(self._questions))
        )
        spec.bank_id = stubs.verdict_store.UploadBank(parts).bank.bank_id
        if self._materials:
            spec.material_set_id = self._materials.upload(stubs)
        if self._predictions is not None:
            answers = (UploadPredictionsRequest(predictions=chunk) for chunk in chunks(self._predictions))
            spec.solver.spec = RECORDED + stubs.verdict_store.UploadPredictions(answers).predictions_id
        return self._request


def _request(options: HardenOptions, config: Config) -> CreateCampaignRequest:
    ours = config.hardbank
    spec = HardenSpec(
        solver=ModelSpec(
            spec=options.get("solver") or ours.solver, revision=options.get("solver_revision") or ours.solver_revision
        ),
        writer=ModelSpec(spec=options.get("writer") or ours.writer),
        captioner=ModelSpec(spec=options.get("captioner") or ours.captioner or ""),
        settings=_settings(options, config.adversarial_filter),
        fresh=options.get("fresh", False),
    )
    limits = call_limits(ours, options)
    return CreateCampaignRequest(harden=spec, limits=limits, continue_matching=True, request_id=uuid.uuid4().hex)


def _settings(options: HardenOptions, section: FilterSection) -> HardenSettings:
    task_types = options.get("task_types") or section.filter_task_types
    configured = HardenSettings(
        filter_task_types=[task_types] if isinstance(task_types, str) else task_types,
        max_rounds=section.adversarial_max_rounds,
        agent_max_steps=section.adversarial_agent_max_steps,
        difficulty_warn_threshold=section.difficulty_warn_threshold,
        target_size=section.target_size,
        keep_ungated=section.keep_ungated if (keep := options.get("keep_ungated")) is None else keep,
        count_no_answer_as_wrong=section.count_no_answer_as_wrong,
        sub_patterns={name: "" if axis in (None, "none") else str(axis) for name, axis in section.sub_patterns.items()},
        axes=[
            Axis(name=name, pairs=[WordPair(one=one, other=other) for one, other in pairs])
            for name, pairs in section.axes.items()
        ],
    )
    try:
        given = HardenSettings(
            max_rounds=options.get("rounds"),
            agent_max_steps=options.get("max_steps"),
            target_size=options.get("target_size"),
            limit=options.get("limit"),
        )
    except ValueError as error:
        raise InvalidInputError(f"a count is too large: {error}", reason="BAD_SETTING") from error
    configured.MergeFrom(given)
    return configured
