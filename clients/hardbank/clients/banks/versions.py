"""Opens a version of a bank, from a file or from the store, with what is known of how it was made."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from hardbank.clients.banks.diffs import Verdicts
from hardbank.clients.formats.export import Provenance
from hardbank.clients.presentation import files
from hardbank.shared.documents import campaigns
from hardbank.shared.domain.campaigns import published_bank
from hardbank.shared.errors import NotFoundError
from hardbank.v1.question_pb2 import Bank, Question
from hardbank.v1.report_pb2 import Report

if TYPE_CHECKING:
    from hardbank.clients.sdk import Client

Reader = Callable[[Path], tuple[list[Question], str]]  # Gives a file's questions and its layout.
_LIKE_A_PATH = re.compile(r".*[/\\].*|.*\.(?:jsonl?|[ct]sv|xlsx|parquet|zip|gz)", re.IGNORECASE)


@dataclass
class Version:
    label: str
    questions: list[Question]
    layout_json: str
    provenance: Provenance
    verdicts: Verdicts = field(default_factory=dict)
    relatives: list[Question] = field(default_factory=list)  # All that its campaigns saw, kept or not.


def open_version(client: "Client", reference: str | Path, read: Reader) -> Version:
    """Opens a file if `reference` is or looks like one, which starts no service, and otherwise a stored bank."""
    if isinstance(reference, Path) or os.path.exists(reference) or _LIKE_A_PATH.fullmatch(reference):  # noqa: PTH110 (Path.exists can raise)
        return _from_file(Path(reference), read)
    return from_store(client, reference)


def _from_file(path: Path, read: Reader) -> Version:
    """Reads a bank's file. A campaign's final bank, or its folder, also gives the report and verdicts beside it."""
    if os.path.isfile(path / files.FINAL_BANK):  # noqa: PTH113 (Path.is_file can raise)
        path /= files.FINAL_BANK
    questions, layout_json = read(path)
    version = Version(str(path), questions, layout_json, Provenance(path.resolve().stem))
    if path.name == files.FINAL_BANK:
        with suppress(OSError, ValueError, KeyError, TypeError):  # They may have been moved or edited.
            lines = path.with_name(files.VERDICTS).read_bytes().splitlines()
            version.verdicts = {line["question_id"]: line for line in map(json.loads, lines) if line["reason"]}
            report = json.loads(path.with_name(files.REPORT_JSON).read_bytes())
            bank = report["provenance"]["output_bank"]
            kept = {name for name, verdict in version.verdicts.items() if verdict["kept"]}
            if kept == {question.question_id for question in questions}:
                version.provenance = Provenance(bank["name"], bank, report)
    return version


def from_store(client: "Client", reference: str) -> Version:
    """Reads a stored bank, named by its id, NAME, NAME@VERSION, a campaign id or "latest"."""
    banks = list(client.banks())
    bank, campaign_id = _resolve(client, banks, reference)
    provenance = Provenance(bank.name, campaigns.bank_document(bank))
    version = Version(f"{bank.name}@{bank.version}", list(client.questions(bank.bank_id)), bank.layout_json, provenance)
    for report in _lineage(client, campaign_id):
        if version.provenance.report is None:
            version.provenance = provenance._replace(report=campaigns.report_document(report))
        for entry in client.entries(report.campaign.campaign_id):
            line = campaigns.verdict_document(entry) | {"campaign_id": report.campaign.campaign_id}
            version.verdicts.setdefault(entry.question.question_id, line)
            version.relatives.append(entry.question)
    return version


def _resolve(client: "Client", banks: list[Bank], reference: str) -> tuple[Bank, str]:
    for bank in banks:
        if reference in (bank.bank_id, f"{bank.name}@{bank.version}"):
            return bank, bank.campaign_id
    with suppress(NotFoundError):
        campaign = client.campaign(reference)
        return published_bank(campaign), campaign.campaign_id
    if named := [bank for bank in banks if bank.name == reference]:
        newest = max(named, key=lambda bank: bank.version)
        return newest, newest.campaign_id
    raise NotFoundError(
        f'"{reference}" is no file, stored bank or campaign. `hardbank bank list` shows the banks',
        reason="NO_SUCH_BANK",
    )


def _lineage(client: "Client", campaign_id: str) -> Iterator[Report]:
    """The campaign, then the one that made its input, and so on."""
    seen = {""}
    while campaign_id not in seen:
        seen.add(campaign_id)
        try:
            report = client.report(campaign_id)
        except NotFoundError:  # A bank outlives the campaign that published it.
            return
        yield report
        campaign_id = report.campaign.input_bank.campaign_id
