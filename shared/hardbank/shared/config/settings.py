"""The YAML config. Two top-level sections are ours, and any others are left to other programs."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from hardbank.shared.access.addresses import profile_name
from hardbank.shared.calls import price_table
from hardbank.shared.calls.price_table import Listing
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.models.endpoint import EndpointSettings, Integer, Number
from hardbank.shared.text_files import read_text

DEFAULT_FILE = Path("hardbank.yaml")


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _postgresql(url: pydantic.SecretStr) -> pydantic.SecretStr:
    if not url.get_secret_value().startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise ValueError("should look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE. Leave it out for SQLite")
    return url


Count = Annotated[Integer, Field(ge=1, le=1_000_000)]
Cap = Annotated[Integer, Field(ge=0, lt=2**63)]
Folder = Annotated[Path, AfterValidator(Path.expanduser)]
Texts = Annotated[list[str], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Words = Annotated[
    list[str], BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value)
]


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        for key in values:
            if key not in cls.model_fields:
                raise ValueError(f'unknown key "{key}". {suggestion(str(key), cls.model_fields)}')
        return {key: value for key, value in values.items() if value is not None}


Small = Annotated[Integer, Field(ge=-20, le=20)]


class RaceSection(Section):
    right: Small
    wrong: Small


class HabitSection(Section):
    sure: Small
    clear: Small


class ThresholdsSection(Section):
    blind: RaceSection | None = None
    cheat: RaceSection | None = None
    habit: HabitSection | None = None
    key: RaceSection | None = None


class FilterSection(Section):
    """The rules of a hardening round. What is unset takes the server's default."""

    filter_task_types: Texts | None = Field(default=None, min_length=1)
    adversarial_max_rounds: Count | None = None
    adversarial_agent_max_steps: Count | None = None
    difficulty_warn_threshold: Number | None = Field(default=None, ge=0, le=1)
    target_size: Count | None = None
    keep_ungated: bool = False
    prune_shortcuts: bool = False
    repair: bool = False
    repair_tries: Annotated[Integer, Field(ge=1, le=10)] | None = None
    repair_max_options: Annotated[Integer, Field(ge=2, le=26)] | None = None
    count_no_answer_as_wrong: bool = False
    preset: Literal["basic", "strict", "calibrated"] = "basic"
    target_accuracy: Number | None = Field(default=None, ge=0, le=1)
    review_share: Number | None = Field(default=None, ge=0, le=1)
    thresholds: ThresholdsSection = ThresholdsSection()
    panel: Literal["any", "majority", "all"] = "any"  # Left out, it is majority under calibrated.
    audit_sample: Annotated[Integer, Field(ge=0, le=1000)] | None = None
    sub_patterns: dict[str, str | None] = {}
    axes: dict[str, list[tuple[str, str]]] = {}


class Profile(Section, EndpointSettings):
    """A model that callers can name. The fields from `mode` to `critique_retries` are for providers' models."""

    spec: str = ""  # Empty means the profile's own name, as in a profile named openai:MODEL.
    revision: str = ""
    tls_ca: Folder | None = None  # The authority that signed the certificate of the user's own agent.
    mode: Literal["agent", "one_call", "video"] = "agent"
    video_fps: Number = Field(default=1.0, gt=0, le=24)
    actions: Literal["auto", "tools", "json"] = "auto"
    skill_mode: Literal["auto", "manual", "none"] = "auto"
    frames: Integer = Field(default=8, ge=0, le=256)
    frame_side: Count = Field(default=512, ge=16, le=4096)
    context_tokens: Count = Field(default=32_000, ge=512)
    prompts: Folder | None = None
    writer_steps: Count = 100
    mirror_steps: Count = 100
    critic_steps: Count = 10
    checker_steps: Count = 100
    survey_seconds: Number = Field(default=5, ge=0.1, le=3600)
    critique_retries: Integer = Field(default=2, ge=0, le=2)
    input_price: Number | None = Field(default=None, ge=0)
    cached_input_price: Number | None = Field(default=None, ge=0)
    cache_write_price: Number | None = Field(default=None, ge=0)
    batch_price_factor: Number = Field(default=0.5, gt=0, le=1)
    output_price: Number | None = Field(default=None, ge=0)
    audio_price: Number | None = Field(default=None, ge=0)  # For a minute of sound, to a transcriber.
    part_seconds: Integer = Field(default=30, ge=6, le=600)  # The most sound in one call to a transcriber.
    concurrency: Count | None = None
    batch: bool = True  # Whether a campaign that uses batches does so for this model.
    daily_calls: Cap | None = None
    daily_tokens: Cap | None = None
    daily_cost: Number | None = Field(default=None, ge=0)
    _name: str = ""
    _listing: Listing | None = None

    @property
    def name(self) -> str:
        """Empty for a model that was described inline."""
        return self._name

    def named(self, name: str, revision: str) -> Self:
        copy = self.model_copy(update={"spec": self.spec or name, "revision": revision or self.revision})
        copy._name = name
        return copy

    @property
    def listing(self) -> Listing | None:
        """Its model's place in the price table, if it has no prices of its own."""
        return self._listing

    def served_at(self, base_url: str) -> Self:
        copy = self.model_copy()
        copy._listing = price_table.find(self.spec, base_url) if self.input_price is None else None
        return copy

    @property
    def sees_frames(self) -> bool:
        return self.frames > 0

    @pydantic.model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("give both input_price and output_price, or neither")
        if self.daily_cost is not None and self.input_price is None and self.audio_price is None:
            raise ValueError("daily_cost needs input_price and output_price")
        if self.tls_ca and not self.spec.startswith(("https://", "grpc://", "grpcs://")):
            raise ValueError(
                "tls_ca is for an agent at an https:// or grpcs:// address. For a model, set SSL_CERT_FILE"
            )
        if self.mode == "video" and not self.frames:
            raise ValueError("mode: video needs frames above 0")
        if self.max_images is not None and self.frames > self.max_images:
            raise ValueError(f"frames is {self.frames}, which is more than max_images")
        return self


class ReviewSection(Section):
    """The deadlines of reviews."""

    normal_hours: Number = Field(default=24, gt=0, le=100_000)
    high_hours: Number = Field(default=4, gt=0, le=100_000)
    critical_hours: Number = Field(default=1, gt=0, le=100_000)
    claim_minutes: Number = Field(default=15, ge=0.01, le=1440)
    reminder_days: list[Count] = [3, 7, 14]


def _without_keys_in_names(profiles: dict[str, Profile]) -> dict[str, Profile]:
    return {
        profile_name(name): profile if profile_name(name) == name else profile.named(name, "")
        for name, profile in profiles.items()
    }


class HardbankSection(Section):
    home: Folder = Path(".hardbank")
    server: str | None = None
    database_url: Annotated[pydantic.SecretStr, AfterValidator(_postgresql)] | None = None
    media_folder: Folder | None = None
    frame_cache_mb: Number = Field(default=2000, ge=0, le=10**9)
    lease_seconds: Number = Field(default=10, ge=2, le=3600)
    outage_seconds: Number = Field(default=60, ge=0, le=24 * 3600)
    pause_seconds: Number = Field(default=15, ge=0, le=24 * 3600)
    max_requests: Count = 256
    max_campaigns: Count = 100
    solver: str = "local"
    solver_revision: str = ""
    writer: str = "local"
    checker: str | None = None
    holdout: str | None = None
    captioner: str | None = None
    transcriber: str | None = None
    analyst: str = "local"
    concurrency: Count | None = None
    timeout_seconds: Number | None = Field(default=None, gt=0)
    max_tries: Count | None = None
    max_calls: Cap | None = None
    max_tokens: Cap | None = None
    max_cost: Number | None = Field(default=None, ge=0)
    batch: bool | None = None
    checkpoint_days: Number = Field(default=30, gt=0, le=36_500)
    review: ReviewSection = ReviewSection()
    bank_format: BankMapping = BankMapping()
    encoding: str | None = None  # Of the files that are not Unicode.
    video_patterns: Texts = []
    frame_rate: Number | None = Field(default=None, ge=0.001, le=1000)  # Of folders of frames.
    allow_text_only: bool = False
    embedding_model: Folder | None = None
    profiles: Annotated[dict[str, Profile], AfterValidator(_without_keys_in_names)] = {}
    addresses: dict[str, str] = {}
    tls_cert: Folder | None = None
    tls_key: Folder | None = None
    tls_ca: Folder | None = None
    tls_server_name: str | None = None
    webhook_allow: Words = []
    webhook_retry_seconds: Number = Field(default=5, gt=0, le=3600)
    metrics_port: Annotated[Integer, Field(ge=0, le=65535)] | None = None
    metrics_host: str | None = None
    log_format: Annotated[Literal["text", "json"], BeforeValidator(_lower)] = "text"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(_lower)] = "info"


_FROM_ENVIRONMENT = HardbankSection.model_fields.keys() - {"profiles", "addresses", "bank_format", "review"}


class Config(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True)

    adversarial_filter: FilterSection = FilterSection()
    hardbank: HardbankSection = HardbankSection()

    @classmethod
    def load(
        cls, path: str | Path | None, environment: Mapping[str, str], warn: Callable[[str], None], **flags: object
    ) -> Self:
        """Flags override the environment, which overrides the file. With no file named, ./hardbank.yaml is read."""
        path = path or environment.get("HARDBANK_CONFIG") or (DEFAULT_FILE if DEFAULT_FILE.is_file() else None)
        variables = {key: value for key in _FROM_ENVIRONMENT if (value := environment.get(f"HARDBANK_{key.upper()}"))}
        given = {key: value for key, value in flags.items() if value is not None}
        encoding = (variables | given).get("encoding")
        config = cls._from_file(Path(path), str(encoding or ""), warn) if path else cls()
        if "home" in given and "server" not in given:
            given["server"] = None  # Naming a home asks for that home, not for a server that is set elsewhere.
        try:
            ours = HardbankSection.model_validate(config.hardbank.model_dump() | variables | given)
        except pydantic.ValidationError as error:
            raise InvalidInputError(f"a HARDBANK_ variable is wrong: {_problems(error)}", reason="BAD_CONFIG") from None
        return config.model_copy(update={"hardbank": ours})

    @classmethod
    def _from_file(cls, path: Path, encoding: str, warn: Callable[[str], None]) -> Self:
        sections = _sections(path, read_text(path, encoding, warn))
        for name in sections.keys() - cls.model_fields.keys():
            if name in FilterSection.model_fields:
                warn(f'{path}: "{name}" is not read, because it is not inside the adversarial_filter section')
            elif close := difflib.get_close_matches(str(name).lower(), cls.model_fields, 1, 0.8):
                warn(f'{path}: the section "{name}" is not read. Did you mean "{close[0]}"?')
        try:
            return cls.model_validate({name: sections[name] for name in cls.model_fields if sections.get(name)})
        except pydantic.ValidationError as error:
            raise InvalidInputError(f"{path}: {_problems(error)}", reason="BAD_CONFIG") from None


def suggestion(wrong: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(wrong.lower(), known, 1, 0.5)
    return f'Did you mean "{close[0]}"?' if close else f"The choices are: {', '.join(known)}"


def _sections(path: Path, text: str) -> dict[Any, Any]:
    import yaml

    from hardbank.shared import yaml_text

    class Loader(yaml_text.Loader):
        """Passes over the tags that other programs' sections may use."""

    Loader.add_multi_constructor("", lambda loader, suffix, node: f"<unsupported tag {suffix}>")
    try:
        sections = yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InvalidInputError(f"{path}{line}: not valid YAML: {error.problem}", reason="BAD_CONFIG") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path}: not valid YAML: {error}", reason="BAD_CONFIG") from None
    if not isinstance(sections, dict | None):
        raise InvalidInputError(f"{path}: the config must be a map of sections", reason="BAD_CONFIG")
    return sections or {}


def _problems(error: pydantic.ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: "
        + ("should be a map of keys" if problem["type"] == "model_type" else problem["msg"]).removeprefix(
            "Value error, "
        )
        for problem in error.errors()
    )
