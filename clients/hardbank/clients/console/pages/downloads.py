"""The files that the commands write, as downloads."""

import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from fastapi import APIRouter
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from hardbank.clients.banks import history
from hardbank.clients.console.services import ignore
from hardbank.clients.console.web.request_context import Get
from hardbank.clients.formats.export import FORMATS
from hardbank.clients.formats.export.images import embedded_in_text
from hardbank.clients.presentation import files
from hardbank.clients.presentation.calibrations import StoredCalibration
from hardbank.clients.presentation.period_text import comparison_markdown
from hardbank.shared import wording
from hardbank.shared.domain.lineage import label, result_standing
from hardbank.shared.errors import NotFoundError

router = APIRouter()

_COMPARISON = "comparison.md"


@router.get("/campaigns/{campaign_id}/files/{name}")
def result(context: Get, campaign_id: str, name: str, baseline: str = "") -> Response:
    services = context.services

    def write(folder: Path) -> Path:
        if name == _COMPARISON:
            if (comparison := services.comparisons.get(campaign_id, baseline=baseline)).baseline_campaign_id:
                (folder / name).write_text(comparison_markdown(comparison), encoding="utf-8")
        elif name in files.ALL:
            report = services.report(campaign_id)
            bank_id = report.campaign.output_bank.bank_id
            entries = services.entries(campaign_id) if name == files.VERDICTS else ()
            published = services.questions(bank_id) if bank_id and name == files.FINAL_BANK else ()
            answers = services.evaluations.answers(campaign_id, baseline=baseline) if name == files.ANSWERS else ()
            items = services.calibrations.items(campaign_id) if name == files.ITEMS else ()
            stored = StoredCalibration.of(services.stubs.verdict_store, report) if name == files.REPORT_HTML else None
            files.write_results(folder, report, entries, published, ignore, answers, items, stored)
            if name == files.FINAL_BANK and (bank := folder / name).exists():  # A download has no folder beside it.
                whole = embedded_in_text(bank.read_bytes(), services.image, as_uris=True)
                with bank.open("wb") as file:
                    file.writelines(whole)
        for written in folder.iterdir():
            if written.name == name == files.FINAL_BANK and (standing := result_standing(report.campaign)) != "whole":
                return written.rename(written.with_name(name.replace("final", standing)))
            if written.name == name:
                return written
        raise NotFoundError(f'campaign {campaign_id} has no file "{name}"')

    with wording.for_a_form(False):
        return _attachment(write)


@router.get("/banks/{bank_id}/files/{format}")
def export(context: Get, bank_id: str, format: str, videos: bool = False) -> Response:
    if format not in FORMATS or format == "original":
        raise NotFoundError(f'there is no format "{format}"')
    bank = history.get_bank(context.services.stubs, bank_id)
    stem = re.sub(r"[^\w-]+", "-", label(bank).replace("@", "-v")).rstrip("-")[-60:]

    def write(folder: Path) -> Path:
        done = context.services.export(bank, out := folder / stem / stem, format=format, with_videos=videos)
        written = list(map(Path, done["files"]))
        if out in written:
            file = out.rename(out.with_suffix(f".{format}"))
            if len(written) == 1:
                return file
        return Path(shutil.make_archive(str(folder / stem), "zip", out.parent if out in written else out))

    return _attachment(write)


def _attachment(write: Callable[[Path], Path]) -> Response:
    folder = tempfile.TemporaryDirectory(prefix="hardbank-download-")
    try:
        file = write(Path(folder.name))
    except BaseException:
        folder.cleanup()
        raise
    return FileResponse(file, filename=file.name, background=BackgroundTask(folder.cleanup))
