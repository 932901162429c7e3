"""Opens a version of a bank, from a file, from memory or from the store, with what is known of how it was made."""

import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hardbank.clients.banks import diffs, history
from hardbank.clients.banks.client import Client, Stubs
from hardbank.clients.banks.diffs import Verdicts
from hardbank.clients.formats.banks import memory
from hardbank.clients.formats.banks.reader import Reading
from hardbank.clients.formats.export import Provenance
from hardbank.clients.formats.export.images import ImageBytes, no_images
from hardbank.clients.presentation import files
from hardbank.shared.documents import campaigns
from hardbank.shared.domain import lineage
from hardbank.shared.domain.campaigns import published_bank, spec_of
from hardbank.shared.errors import NotFoundError
from hardbank.v1.campaign_pb2 import CAMPAIGN_STATE_COMPLETED, Campaign
from hardbank.v1.orchestrator_pb2 import GetCampaignRequest
from hardbank.v1.question_pb2 import Bank, Question
from hardbank.v1.review_pb2 import REVIEW_ACTION_MODIFY, REVIEW_ACTION_REJECT, Review
from hardbank.v1.verdict_store_pb2 import GetEntryRequest

# A file, a stored bank, or the questions themselves: records, a data frame or a dataset.
BankLike = str | Path | Bank | Iterable[Any]
Reader = Callable[[Any], tuple[list[Question], str, ImageBytes]]  # Of a file or records: questions, layout and images.
_LIKE_A_PATH = re.compile(r".*[/\\].*|.*\.(?:jsonl?|[ct]sv|xlsx|parquet|zip|gz)", re.IGNORECASE)
_LIKE_STORED = re.compile(r"b-[0-9a-f]{20}|c-[0-9a-f]{12}|latest|.+@[^.@]*")


@dataclass
class Version:
    label: str
    questions: list[Question]
    layout_json: str
    provenance: Provenance
    verdicts: Verdicts = field(default_factory=dict)  # Of a file: those that stand beside it.
    steps: list[history.Step] = field(default_factory=list)  # Of a stored bank.
    image_bytes: ImageBytes = no_images

    @property
    def material_set_id(self) -> str:
        """That of the newest campaign in its history that had materials, with its transcripts. Else empty."""
        campaigns = (step.campaign for step in self.steps if step.campaign)
        return next(filter(None, (each.material_set_id or spec_of(each).material_set_id for each in campaigns)), "")


def reference_of(bank: object, *, bare_names: bool = False) -> str | None:
    """How the stored bank is named, or None for a file or records. A file that exists wins, and a Path is a file."""
    if isinstance(bank, Bank):
        return bank.bank_id
    if not isinstance(bank, str) or os.path.exists(bank):  # noqa: PTH110 (Path.exists can raise)
        return None
    is_name = not _LIKE_A_PATH.fullmatch(bank) and (bare_names or _LIKE_STORED.fullmatch(bank))
    return bank if is_name or lineage.split_reference(bank) else None


def file_of(bank: object) -> Path | None:
    """The file that is meant, if any. A folder of results means its final bank."""
    if not isinstance(bank, str | os.PathLike) or reference_of(bank):
        return None
    path = Path(bank)
    holds_results = all(os.path.isfile(path / name) for name in (files.FINAL_BANK, files.VERDICTS))  # noqa: PTH113
    return path / files.FINAL_BANK if holds_results else path


def open_version(client: Client, bank: BankLike, read: Reader) -> Version:
    """Only a stored bank starts the services."""
    if (reference := reference_of(bank, bare_names=True)) is not None:
        return from_store(client, reference)
    questions, layout_json, image_bytes = read((path := file_of(bank)) or bank)
    if path:
        version = from_file(path, questions, layout_json)
    else:
        version = Version(f"the {type(bank).__name__}", questions, layout_json, Provenance(memory.name_of(bank)))
    version.image_bytes = image_bytes
    return version


def from_file(path: Path, questions: list[Question], layout_json: str) -> Version:
    """A campaign's final bank also gives the report and verdicts beside it."""
    version = Version(str(path), questions, layout_json, Provenance(path.resolve().stem))
    if path.name == files.FINAL_BANK:
        with suppress(OSError, ValueError, KeyError, TypeError):  # They may have been moved or edited.
            lines = path.with_name(files.VERDICTS).read_bytes().splitlines()
            version.verdicts = {
                line["question_id"]: line
                for line in map(json.loads, lines)
                if line["reason"] and line["verdict"] and isinstance(line["kept"], bool)
            }
            report = json.loads(path.with_name(files.REPORT_JSON).read_bytes())
            bank = report["provenance"]["output_bank"]
            kept = {name for name, verdict in version.verdicts.items() if verdict["kept"]}
            if kept == {question.question_id for question in questions}:
                version.provenance = Provenance(str(bank["name"]), bank, report)
    return version


def from_store(client: Client, reference: str) -> Version:
    bank, campaign_id = resolve(client.stubs, reference)
    provenance = Provenance(bank.name, campaigns.bank_document(bank))
    version = Version(lineage.label(bank), list(client.questions(bank.bank_id)), bank.layout_json, provenance)
    version.image_bytes = client.image
    version.steps = history.steps_to(client, bank, campaign_id)
    if made := next((step for step in version.steps if not step.bank.corrected_bank_id or step.campaign), None):
        with suppress(NotFoundError):
            report = campaigns.report_document(client.report(made.campaign_id)) if made.campaign else None
            version.provenance = provenance._replace(report=report)
    return version


def relatives(client: Client, version: Version) -> list[Question]:
    """The questions of the banks that it was made from, which an export looks to for what describes a video."""
    return [question for step in version.steps[1:] for question in client.questions(step.bank.bank_id)]


def corrected_by(client: Client, review: Review) -> Bank | None:
    """The bank that a decided review finds fault with, and that no campaign will go on to change."""
    is_fault = review.decision.action in (REVIEW_ACTION_REJECT, REVIEW_ACTION_MODIFY)
    campaign = history.find_campaign(client, review.campaign_id) if is_fault else None
    if campaign is None:
        return None
    bank = settled_bank(campaign)
    if bank and campaign.HasField("harden"):  # Its verdict may have changed since the request was made.
        asked = GetEntryRequest(campaign_id=review.campaign_id, question_id=review.entry.question.question_id)
        entry = client.stubs.verdict_store.GetEntry(asked).entry
        return bank if entry.verdict.kept and review.decision.review_id not in entry.review_ids else None
    return bank


def settled_bank(campaign: Campaign) -> Bank | None:
    """The version that the campaign measures or has ended with. A decision changes it only through a correction."""
    if campaign.HasField("harden") and campaign.state != CAMPAIGN_STATE_COMPLETED:
        return None
    bank = campaign.output_bank if campaign.HasField("harden") else campaign.input_bank
    return bank if bank.version and lineage.is_whole(bank) else None


def stored_reading(client: Client, reference: str) -> Reading:
    """A stored bank, as if it had been read from a file."""
    bank, _ = resolve(client.stubs, reference)
    questions = list(client.questions(bank.bank_id))
    return Reading(Path(), questions, files=[lineage.label(bank)] * len(questions))


def resolve(stubs: Stubs, reference: str) -> tuple[Bank, str]:
    """The bank that is meant, and the campaign if it was named by one."""
    if not lineage.split_reference(reference):
        with suppress(NotFoundError):
            campaign = stubs.orchestrator.GetCampaign(GetCampaignRequest(campaign_id=reference)).campaign
            return history.get_bank(stubs, published_bank(campaign).bank_id), campaign.campaign_id
        with suppress(NotFoundError):
            return history.get_bank(stubs, reference), ""
        try:
            return history.get_bank(stubs, f"{reference}@{lineage.LATEST}"), ""
        except NotFoundError as error:
            message = f'"{reference}" is no file, campaign, NAME@N or NAME@latest, and {error}'
            raise NotFoundError(message, reason=error.reason) from None
    return history.get_bank(stubs, reference), ""


def compare(client: Client, old: Version, new: Version) -> dict[str, Any]:
    """What `hardbank bank diff --json` prints."""
    found = diffs.diff(old.questions, new.questions)
    reasons = history.reasons(client, old.steps, new.steps, found.changes)
    for change in found.changes:
        name = diffs.question_of(change).question_id
        for version in (old, new):
            line = version.verdicts.get(name)
            if line and history.explains(line, change.kind, is_forward=version is new):
                reasons[name] = line
    return {"old": old.label, "new": new.label, **diffs.diff_document(found, reasons)}
