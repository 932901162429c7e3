"""Turns files and options into uploads and a request for a campaign."""

import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from hardbank.clients.banks.versions import BankLike
from hardbank.clients.formats.banks.layout import LAYOUTS
from hardbank.clients.formats.materials.settings import MaterialSettings
from hardbank.clients.hosting.services import preload_http_client
from hardbank.clients.sdk._bank_input import BankInput, limit_of, names_a_file, names_an_endpoint
from hardbank.clients.sdk._connection import Connection, Stubs
from hardbank.clients.sdk._functions import Model
from hardbank.clients.sdk._materials import MaterialFiles
from hardbank.shared.calls.limits import LimitOptions, call_limits
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.config.settings import Config, FilterSection, suggestion
from hardbank.shared.domain.needs import KINDS
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.text_files import read_text
from hardbank.v1 import gates_pb2 as gates
from hardbank.v1.campaign_pb2 import HardenSettings, HardenSpec
from hardbank.v1.model_pb2 import ModelSpec
from hardbank.v1.orchestrator_pb2 import CreateCampaignRequest
from hardbank.v1.question_pb2 import Axis, WordPair
from hardbank.v1.verdict_store_pb2 import GetBankRequest

T = TypeVar("T")
_NEEDS = {"video_id": "video", "images": "image", "passage": "passage", "context": "passage", "time": "time"}


class StartOptions(LimitOptions, total=False):
    """The options that a hardening and an evaluation share."""

    materials: str | Path | None
    video_patterns: Sequence[str] | None  # Such as "{id}_720p", for videos whose names are not just their ids.
    frame_rate: float | None  # Of folders of frames.
    allow_text_only: bool | None  # Ask on a video's timed text alone, where other videos have files.
    transcriber: str | None
    solver_revision: str | None
    bank_name: str | None  # Default: the file's name.
    bank_format: BankMapping | None
    encoding: str | None  # Of the files that are not Unicode.
    ask_anyway: bool  # Ask a model also where a question needs something that cannot be shown.
    prediction_format: str | Sequence[str] | None  # Of recorded answers, such as "index1" or "MODEL=index1".
    max_steps: int | None
    request_id: str | None  # A repeat with the same id gives the earlier result.
    continue_matching: bool  # Default True. False starts a new campaign even if the same one is unfinished.


class HardenOptions(StartOptions, total=False):
    """The flags of `hardbank run`. What is left out or None comes from the config, or else takes its default."""

    solver: Model | Sequence[Model] | None  # Several make a panel.
    panel: str | None
    preset: str | None
    checker: Model | None
    holdout: Model | Sequence[Model] | None
    target_accuracy: float | None
    review_share: float | None
    audit_sample: int | None
    writer: str | None
    captioner: str | None
    task_types: Sequence[str] | None
    rounds: int | None
    target_size: int | None
    limit: int | None
    keep_ungated: bool | None
    prune_shortcuts: bool | None
    repair: bool | None
    repair_tries: int | None
    fresh: bool


class Submission:
    """A campaign's files and request. It reads the files at once, to refuse a bad one before a service starts."""

    def __init__(
        self,
        bank: BankLike,
        options: HardenOptions,
        config: Config,
        note: Callable[[str], None],
        warn: Callable[[str], None],
        connection: Connection,
        *,
        solvers_only: bool = False,
    ) -> None:
        mapping = config.hardbank.bank_format.overridden_by(options.get("bank_format"))
        self._encoding = options.get("encoding") or config.hardbank.encoding
        self._warn = warn
        self._request = _request(connection.functions.serve(options), config)
        spec = self._request.harden
        spec.ask_without.extend(KINDS if options.get("ask_anyway") else _declared_absent(mapping))
        if solvers_only:  # The config's checker and holdout are a hardening's.
            for field in ("checker", "holdout", "more_holdouts"):
                spec.ClearField(field)
            spec.settings.ClearField("filter_task_types")
        calibrates = solvers_only or spec.settings.preset == gates.PRESET_CALIBRATED
        profiles = config.hardbank.profiles
        if not config.hardbank.server and names_an_endpoint(spec, profiles):
            preload_http_client()
        self._bank = BankInput(bank, options.get("bank_name"), mapping, self._encoding, limit_of(spec), note, warn)
        materials, settings = options.get("materials"), MaterialSettings.of(options, config.hardbank)
        self._bank.materials = None if materials is None else Path(materials)
        taken = self._bank.open(connection, settings)
        formats = _listed(options.get("prediction_format") or ())
        self._recordings = None
        if (has_files := names_a_file(spec, profiles)) or formats:
            from hardbank.clients.sdk._recordings import Recordings  # Its readers are slow to load.

            known = self._bank.whole() if has_files else taken
            self._recordings = Recordings(
                spec, known, profiles, warn, self._encoding, calibrates=calibrates, formats=formats
            )
        self._materials = None
        if materials is not None:
            if any(question.video_id for question in taken):
                self._materials = MaterialFiles(
                    Path(materials), taken, config.hardbank.home, warn, self._encoding, settings, self._bank.whole
                )
            elif not any(image.name for question in taken for image in question.images):
                warn(f"{materials} is not used, because no question of the bank has a video id.")

    def read_text(self, path: Path) -> str:
        """The text of a further file, decoded as the others were."""
        return read_text(path, self._encoding, self._warn)

    def upload(self, stubs: Stubs, target: str = "", *, follows: bool = False) -> CreateCampaignRequest:
        """`target` is an evaluation's. With `follows`, NAME@latest stays as it is, for a schedule."""
        spec = self._request.harden
        spec.bank_id = self._bank.upload(stubs, target, follows=follows)
        if (
            spec.settings.repair
            and not spec.settings.HasField("repair_max_options")
            and (width := _option_columns(stubs, spec.bank_id))
        ):
            spec.settings.repair_max_options = width
        if self._materials:
            spec.material_set_id = self._materials.upload(stubs)
        if self._recordings:
            self._recordings.upload(stubs)
        return self._request


def _option_columns(stubs: Stubs, bank_id: str) -> int:
    """The most options that the bank's own layout holds, so that a repair can be exported in it. 0 for no limit."""
    layout_json = stubs.verdict_store.GetBank(GetBankRequest(bank_id=bank_id)).bank.layout_json
    try:
        forms = [layout.options for layout in LAYOUTS.validate_json(layout_json or "[]")]
    except ValueError:  # Another client stored it, in a form of its own.
        return 0
    return min((len(each.columns) + bool(each.right) for each in forms if len(each.columns) > 1), default=0)


def _declared_absent(mapping: BankMapping) -> list[str]:
    """Whoever says that a bank has no such field has chosen to do without it."""
    return [_NEEDS[meaning] for meaning, column in mapping.fields.items() if meaning in _NEEDS and not column]


def _request(options: Any, config: Config) -> CreateCampaignRequest:
    """`options` are HardenOptions whose models are all specs by now."""
    ours = config.hardbank
    revision = options.get("solver_revision") or ours.solver_revision
    first, *others = (ModelSpec(spec=name, revision=revision) for name in _listed(options.get("solver") or ours.solver))
    holdout, *more = (ModelSpec(spec=name) for name in _listed(options.get("holdout") or ours.holdout or ""))
    transcriber = options.get("transcriber") or ours.transcriber
    spec = HardenSpec(
        solver=first,
        panel=others,
        checker=ModelSpec(spec=options.get("checker") or ours.checker or ""),
        holdout=holdout,
        more_holdouts=more,
        writer=ModelSpec(spec=options.get("writer") or ours.writer),
        captioner=ModelSpec(spec=options.get("captioner") or ours.captioner or ""),
        transcriber=ModelSpec(spec=transcriber) if transcriber else None,
        settings=_settings(options, config.adversarial_filter),
        fresh=options.get("fresh", False),
    )
    return CreateCampaignRequest(
        harden=spec,
        limits=call_limits(ours, options),
        continue_matching=options.get("continue_matching", True),
        request_id=options.get("request_id") or uuid.uuid4().hex,
    )


def _settings(options: HardenOptions, section: FilterSection) -> HardenSettings:
    task_types = options.get("task_types") or section.filter_task_types
    preset = options.get("preset") or section.preset
    calibrated = preset == "calibrated"
    panel = "majority" if calibrated and "panel" not in section.model_fields_set else section.panel
    repair = section.repair if options.get("repair") is None else bool(options["repair"])
    configured = HardenSettings(
        filter_task_types=[task_types] if isinstance(task_types, str) else task_types,
        max_rounds=section.adversarial_max_rounds,
        agent_max_steps=section.adversarial_agent_max_steps,
        difficulty_warn_threshold=section.difficulty_warn_threshold,
        target_size=section.target_size,
        keep_ungated=section.keep_ungated if (keep := options.get("keep_ungated")) is None else keep,
        prune_shortcuts=section.prune_shortcuts if (prune := options.get("prune_shortcuts")) is None else prune,
        repair=repair,
        repair_tries=section.repair_tries if repair else None,
        repair_max_options=section.repair_max_options if repair else None,
        count_no_answer_as_wrong=section.count_no_answer_as_wrong,
        preset=_one_of(
            preset, basic=gates.PRESET_BASIC, strict=gates.PRESET_STRICT, calibrated=gates.PRESET_CALIBRATED
        ),
        target_accuracy=section.target_accuracy if calibrated else None,
        review_share=section.review_share if calibrated else None,
        panel_rule=_one_of(
            options.get("panel") or panel,
            any=gates.PANEL_RULE_ANY,
            majority=gates.PANEL_RULE_MAJORITY,
            all=gates.PANEL_RULE_ALL,
        ),
        thresholds=gates.Thresholds(**section.thresholds.model_dump(exclude_none=True)),
        audit_sample=section.audit_sample,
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
            repair_tries=options.get("repair_tries"),
            audit_sample=options.get("audit_sample"),
            target_accuracy=options.get("target_accuracy"),
            review_share=options.get("review_share"),
        )
    except ValueError as error:
        raise InvalidInputError(f"a count is too large: {error}", reason="BAD_SETTING") from error
    configured.MergeFrom(given)
    return configured


def _listed(named: str | Sequence[str]) -> Sequence[str]:
    return [named] if isinstance(named, str) else named


def _one_of(name: str, /, **choices: T) -> T:
    if name not in choices:
        raise InvalidInputError(f'"{name}" is not known. {suggestion(name, choices)}', reason="BAD_SETTING")
    return choices[name]
