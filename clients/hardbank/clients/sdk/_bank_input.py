"""The bank of a new campaign, whatever form it was given in, and its upload."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from hardbank.clients.banks import versions
from hardbank.clients.banks.versions import BankLike
from hardbank.clients.formats.banks import memory
from hardbank.clients.formats.banks.first_questions import Limit, read_first, up_to
from hardbank.clients.formats.banks.reader import Reading, validate_bank
from hardbank.clients.formats.materials.columns import read_against
from hardbank.clients.formats.materials.settings import MaterialSettings
from hardbank.clients.sdk._connection import Connection, Stubs, pages
from hardbank.clients.sdk._images import upload_images
from hardbank.shared.batching import chunks
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.config.profiles import FROM_FILES
from hardbank.shared.config.settings import Profile
from hardbank.shared.domain import lineage
from hardbank.shared.domain.campaigns import AT_WORK, IDLE
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.models.registry import is_model
from hardbank.v1 import verdict_store_pb2 as store
from hardbank.v1.campaign_pb2 import HardenSpec
from hardbank.v1.orchestrator_pb2 import ListCampaignsRequest
from hardbank.v1.question_pb2 import Bank, Question

_ROWS_FOR_A_TRIAL = 2000  # At least so many are read from memory, since the keys' form is settled from them.


def read(
    bank: object, mapping: BankMapping, encoding: str | None, limit: Limit | None = None, materials: Path | None = None
) -> Reading:
    """Reads a file or records."""
    if (path := versions.file_of(bank)) is not None:
        if limit:
            return read_first(path, mapping, encoding, limit, materials)
        return validate_bank(path, mapping, encoding, materials=materials)
    most = max(limit.questions, _ROWS_FOR_A_TRIAL) if limit and not limit.task_types else None
    reading = memory.validate_records(bank, mapping, encoding, most, materials)
    return up_to(reading, limit) if limit else reading


def can_read_again(bank: object) -> bool:
    """A pipe and a generator can be read once."""
    path = versions.file_of(bank)
    return not isinstance(bank, Iterator) if path is None else path.is_file() or path.is_dir()


def limit_of(spec: HardenSpec) -> Limit | None:
    """None also for a limit below 1, which the server refuses."""
    settings = spec.settings
    return Limit(settings.limit, set(settings.filter_task_types)) if settings.limit > 0 else None


def names_a_file(spec: HardenSpec, profiles: Mapping[str, Profile]) -> bool:
    """Whether any of its models is a file of recorded answers."""
    return any(each.startswith(FROM_FILES) for each in _specs(spec, profiles))


def names_an_endpoint(spec: HardenSpec, profiles: Mapping[str, Profile]) -> bool:
    """Whether any of its models is called over HTTP."""
    return any(is_model(each) or each.startswith(("http://", "https://")) for each in _specs(spec, profiles))


def _specs(spec: HardenSpec, profiles: Mapping[str, Profile]) -> Iterator[str]:
    named = (each.spec for each in (spec.solver, spec.checker, spec.holdout, *spec.panel, *spec.more_holdouts))
    return (profiles[name].spec if name in profiles else name for name in named)


@dataclass
class BankInput:
    """Call `open`, and then `upload`."""

    given: BankLike
    name: str | None  # As the caller gave it.
    mapping: BankMapping
    encoding: str | None
    limit: Limit | None
    note: Callable[[str], None]
    warn: Callable[[str], None]
    materials: Path | None = None

    def open(self, connection: Connection, settings: MaterialSettings) -> list[Question]:
        """The questions that the campaign will take. A bad file is refused before any service starts."""
        self._path = versions.file_of(self.given)
        self._stored: Bank | None = None
        if (reference := versions.reference_of(self.given)) is not None:
            questions = self._open_stored(connection.stubs(), reference)
            stored = Reading(Path(reference), questions)
            read_against(self.materials, settings, lambda _: stored, self.mapping, can_read_again=False)
            return questions
        if self._path and isinstance(self.given, str) and lineage.split_reference(self.given):
            self.note(f"{self.given} is a file here, so that is read, and not a stored bank.")
        reading, self.mapping = read_against(
            self.materials,
            settings,
            lambda mapping: read(self.given, mapping, self.encoding, self.limit, self.materials),
            self.mapping,
            can_read_again=can_read_again(self.given),
        )
        self._images = reading.images
        self._questions, self._layout = reading.accept(self.note, self.warn)
        self._is_ours = all(layout.is_ours for layout in reading.layouts)
        if self._continues_an_old_trial(connection):
            self._questions = self.whole()
        return self._questions

    def whole(self) -> list[Question]:
        """All that can be read, also after the limit. Recorded answers are matched against that."""
        if self._stored is not None:
            return self._all
        if self.limit and self._path and (self._path.is_file() or self._path.is_dir()):  # A pipe is read once.
            with suppress(InvalidInputError):
                return validate_bank(self._path, self.mapping, self.encoding, materials=self.materials).questions
        elif self.limit and hasattr(self.given, "__len__"):
            return memory.validate_records(self.given, self.mapping, self.encoding, materials=self.materials).questions
        return self._questions

    def _continues_an_old_trial(self, connection: Connection) -> bool:
        """Whether 0.1.0 left this trial unfinished. It stored the whole file, by which its campaign is known."""
        if not (self.limit and self._path):
            return False
        return any(
            each.state in (*IDLE, *AT_WORK)
            and not each.input_bank.standing
            and (each.harden.settings.limit, each.input_bank.name) == (self.limit.questions, self._own_name)
            for page in pages(connection.stubs().orchestrator.ListCampaigns, ListCampaignsRequest())
            for each in page.campaigns
        )

    def upload(self, stubs: Stubs, target: str = "", *, follows: bool = False) -> str:
        """Gives what a spec names it by. With `follows`, NAME@latest is left for the server to resolve."""
        if self._stored is not None:
            reference = versions.reference_of(self.given) or ""
            return reference if follows and lineage.split_reference(reference) else self._stored.bank_id
        upload_images(stubs, self._questions, self._images)
        first = store.UploadBankRequest(
            name=self._own_name, layout_json=self._layout, provisional=True, trial=self.limit is not None
        )
        if self._is_ours:  # It may be a campaign's result.
            keeps_name = self.name or (target and _has_series(stubs, target, first.name))
            first.origin_search = store.ORIGIN_SEARCH_SAME_NAME if keeps_name else store.ORIGIN_SEARCH_ANY_NAME
            first.name = first.name if keeps_name else self._name_in_report() or first.name
        parts = (store.UploadBankRequest(questions=chunk) for chunk in chunks(self._questions))
        bank = stubs.verdict_store.UploadBank(chain([first], parts)).bank
        if bank.name != self._own_name:
            edited = ", with edits" if bank.provisional and bank.parent_bank_id and not self.limit else ""
            self.note(f'These questions are from the bank "{bank.name}"{edited}, which they continue.')
        return bank.bank_id

    @property
    def _own_name(self) -> str:
        return self.name or (self._path.stem if self._path else memory.name_of(self.given))

    def _open_stored(self, stubs: Stubs, reference: str) -> list[Question]:
        bank = versions.resolve(stubs, reference)[0]
        if self.name and self.name != bank.name:
            message = f'{reference} is stored as "{bank.name}". To give it another name, export it and use that file'
            raise InvalidInputError(message, reason="BAD_SETTING")
        if not bank.question_count:
            raise InvalidInputError(f"{lineage.label(bank)} holds no questions", reason="EMPTY_BANK")
        self.note(f"Using the stored bank {lineage.label(bank)}.")
        listing = pages(stubs.verdict_store.ListQuestions, store.ListQuestionsRequest(bank_id=bank.bank_id))
        self._stored, self._all = bank, [question for page in listing for question in page.questions]
        last = self.limit.reached_at(self._all) if self.limit else None
        return self._all if last is None else self._all[: last + 1]

    def _name_in_report(self) -> str:
        """For a result that another home made, the bank's name in the report beside it."""
        if self._path is None:
            return ""
        made = versions.from_file(self._path, self._questions, "").provenance
        return made.name if made.bank and made.bank.get("standing") in (None, "whole") else ""


def _has_series(stubs: Stubs, target: str, name: str) -> bool:
    """Periods pair up by their bank's name, so a series that began under the file's name must go on under it."""
    listing = pages(stubs.orchestrator.ListCampaigns, ListCampaignsRequest(target=target.strip()))
    return any(each.input_bank.name == name for page in listing for each in page.campaigns)
