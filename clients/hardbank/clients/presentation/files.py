"""The files of `--out`. Each is replaced atomically, and only once all are written."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from hardbank.clients.presentation import labels, period_text
from hardbank.clients.presentation.calibrations import TEMPLATE_GLOBALS, Excerpt, StoredCalibration
from hardbank.shared.batching import chunks
from hardbank.shared.documents.campaigns import report_document
from hardbank.shared.documents.native import to_native
from hardbank.shared.documents.text import IndentedList, indented, json_line, utf8, verdict_line
from hardbank.shared.domain import images
from hardbank.shared.domain.campaigns import calibrates, kind_of
from hardbank.shared.errors import HardbankError, InvalidInputError, NotFoundError
from hardbank.shared.escapes import escaped
from hardbank.shared.names import counted
from hardbank.v1.campaign_pb2 import CAMPAIGN_STATE_COMPLETED, Campaign
from hardbank.v1.question_pb2 import Image, Question
from hardbank.v1.report_pb2 import Report
from hardbank.v1.verdict_pb2 import Entry

if TYPE_CHECKING:
    import jinja2

FINAL_BANK = "accepted_questions_final.json"
VERDICTS = "verdicts.jsonl"
REPORT_JSON = "report.json"
REPORT_HTML = "report.html"
ANSWERS = "answers.jsonl"
ITEMS = "items.jsonl"
ALL = (FINAL_BANK, VERDICTS, ANSWERS, ITEMS, REPORT_HTML, REPORT_JSON)
_TEMPLATES = {
    "harden": ("report.html", "findings.html"),
    "evaluate": ("evaluation.html",),
    "calibrate": ("calibration.html", "calibration_sections.html"),
}


def check_writable(out: Path, bank: Path | None = None) -> None:
    """Refuses, before any paid call, a folder that the results could not go to. It creates nothing that stays."""
    if bank is not None and bank.resolve() in [(out / name).resolve() for name in ALL]:
        raise InvalidInputError(f"the results in {out} would replace the input bank. Choose another folder")
    if taken := next((out / name for name in ALL if (out / name).is_dir()), None):
        raise InvalidInputError(f"cannot write {taken}: it is a folder")
    try:
        nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InvalidInputError(f"cannot write to {out}: {error.strerror}") from error


def prepare_report(campaign: Campaign) -> None:
    """Compiles the main templates of its report, for a caller that has time to spare before `write_results`."""
    for name in (*_TEMPLATES[kind_of(campaign)], "style.html", "calibration_parts.html"):
        _templates().get_template(name)


def write_results(
    out: Path,
    report: Report,
    entries: Iterable[Entry],
    published: Iterable[Question],
    warn: Callable[[str], None],
    answers: Iterable[object] = (),
    items: Iterable[object] = (),
    calibration: StoredCalibration | None = None,
    image_bytes: Callable[[Image], bytes] | None = None,
) -> None:
    """Writes the files. `published` is the campaign's output bank. An evaluation has `answers` instead.

    With `image_bytes`, the bank's images are written beside it.
    """
    if image_bytes:
        published = _with_image_files(published, out, image_bytes)
    contents: dict[str, Iterable[str]]
    excerpt = calibration.excerpt() if calibration else None
    if report.campaign.HasField("evaluate"):
        contents = {ANSWERS: map(json_line, answers), REPORT_HTML: [_evaluation_html(report)]}
    elif report.campaign.HasField("harden"):
        contents = {
            FINAL_BANK: _bank_text(published),
            VERDICTS: map(verdict_line, entries),
            REPORT_HTML: [_html(report, excerpt)],
        }
    else:
        contents = {REPORT_HTML: [_calibration_html(report, excerpt)]}
    if calibrates(report.campaign):
        contents[ITEMS] = map(json_line, items)
    contents[REPORT_JSON] = [indented(report_document(report))]
    try:
        out.mkdir(parents=True, exist_ok=True)
        if report.campaign.state != CAMPAIGN_STATE_COMPLETED:
            _set_aside_finished(out, report.campaign.campaign_id, warn)
        earlier_id, _ = _earlier(out)
        _replace(out, contents)
        if earlier_id != report.campaign.campaign_id and (
            left := [name for name in ALL if name not in contents and (out / name).exists()]
        ):
            warn(f"Left in {out} by an earlier campaign, and not described by this report: {', '.join(left)}.")
    except OSError as error:
        raise HardbankError(
            f"could not write the results to {out}: {error.strerror}. They are stored; mend that and run it again"
        ) from error


def _with_image_files(
    questions: Iterable[Question], out: Path, image_bytes: Callable[[Image], bytes]
) -> Iterator[Question]:
    """Passes each on once its images are written. They are named by content, so those of an earlier round stand."""
    for question in questions:
        for image in images.carried(question):
            if not (file := out / images.reference(image)).exists():
                file.parent.mkdir(exist_ok=True)
                with suppress(NotFoundError):  # The question was not asked with it, and stays without it.
                    _replace(file.parent, {file.name: [image_bytes(image)]})
        yield question


def _bank_text(questions: Iterable[Question]) -> Iterator[str]:
    listing = IndentedList()
    for some in chunks(questions, 200):
        yield listing.items(list(map(to_native, some)))
    yield listing.end()


def _replace(out: Path, contents: Mapping[str, Iterable[str | bytes]]) -> None:
    drafts = {name: out / f".{name}.tmp" for name in contents}
    try:
        for name, draft in drafts.items():
            with draft.open("wb") as file:
                file.writelines(utf8(part) if isinstance(part, str) else part for part in contents[name])
                file.flush()
                os.fsync(file.fileno())
        for name, draft in drafts.items():
            draft.replace(out / name)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _earlier(out: Path) -> tuple[str, bool]:
    """The id of the campaign whose report is there, if any, and whether it was finished."""
    try:
        earlier = json.loads((out / REPORT_JSON).read_bytes())
        return Path(earlier["campaign_id"]).name, earlier["state"] == "completed"
    except (OSError, ValueError, KeyError, TypeError):
        return "", False


def _set_aside_finished(out: Path, campaign_id: str, warn: Callable[[str], None]) -> None:
    """Copies another campaign's finished results to a subfolder, before unfinished ones replace them."""
    earlier_id, finished = _earlier(out)
    aside = out / f"earlier-{earlier_id}"
    if finished and earlier_id != campaign_id and not (aside / REPORT_JSON).exists():
        aside.mkdir(exist_ok=True)
        for name in ALL:
            if (out / name).exists():
                shutil.copy2(out / name, aside / name)
        if (out / images.FOLDER).is_dir():
            ours = (
                file
                for file in (out / images.FOLDER).iterdir()
                if images.from_reference(f"{images.FOLDER}/{file.name}")
            )
            (aside / images.FOLDER).mkdir(exist_ok=True)
            for file in ours:
                shutil.copy2(file, aside / images.FOLDER)
        warn(f"The finished results of campaign {earlier_id} were in {out}. They are now in {aside}.")


def _html(report: Report, excerpt: Excerpt | None) -> str:
    """The report for people, in one file that loads nothing else."""
    return _page("report.html", report, excerpt=excerpt, rounds=list(enumerate(report.rounds, 1)))


def _calibration_html(report: Report, excerpt: Excerpt | None) -> str:
    return _page("calibration.html", report, excerpt=excerpt)


def _evaluation_html(report: Report) -> str:
    return _page("evaluation.html", report, periods=period_text)


def _page(template: str, report: Report, **more: object) -> str:
    given = {"report": report, "facts": report_document(report), "words": labels, **more}
    return escaped(_templates().get_template(template).render(given))


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # Optimizing takes longer than a rendering does.
    )
    environment.filters.update(number="{:,}".format, percent=labels.percent, counted=counted)
    environment.globals.update(TEMPLATE_GLOBALS)
    return environment
