"""`Client`, the SDK's entry point."""

import os
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from hardbank.clients.banks import versions
from hardbank.clients.banks.versions import BankLike
from hardbank.clients.formats.banks.reader import Reading
from hardbank.clients.formats.materials.columns import read_against
from hardbank.clients.formats.materials.settings import MaterialSettings
from hardbank.clients.presentation.calibrations import StoredCalibration
from hardbank.clients.presentation.files import check_writable, prepare_report, write_results
from hardbank.clients.sdk import _bank_input
from hardbank.clients.sdk._admin import Tokens, Webhooks
from hardbank.clients.sdk._arguments import checked
from hardbank.clients.sdk._calibrations import CalibrateOptions, Calibrations, find_item
from hardbank.clients.sdk._comparisons import Comparisons
from hardbank.clients.sdk._connection import Connection, Stubs, pages
from hardbank.clients.sdk._evaluation import EvaluateOptions, Evaluations
from hardbank.clients.sdk._materials import MaterialFiles
from hardbank.clients.sdk._request import HardenOptions, Submission
from hardbank.clients.sdk._reviews import Reviews
from hardbank.shared import wording
from hardbank.shared.calls.limits import LimitOptions, call_limits
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.config.settings import Config
from hardbank.shared.documents.campaigns import corrections_document
from hardbank.shared.domain.campaigns import calibrates, has_results
from hardbank.shared.domain.lineage import split_reference
from hardbank.shared.errors import HardbankError, InvalidInputError, NotFoundError, UnavailableError
from hardbank.shared.escapes import escaped
from hardbank.v1 import orchestrator_pb2 as orchestrator
from hardbank.v1 import verdict_store_pb2 as store
from hardbank.v1.campaign_pb2 import CAMPAIGN_STATE_COMPLETED, CAMPAIGN_STATE_RUNNING, STAGE_CHECK, Campaign
from hardbank.v1.decision_pb2 import Decision
from hardbank.v1.question_pb2 import Bank, Image, Question
from hardbank.v1.report_pb2 import Report
from hardbank.v1.verdict_pb2 import Entry

if TYPE_CHECKING:
    from hardbank.clients.sdk._ops import Ops

_WATCH_SECONDS = 3600
_RECONNECTS = 5


@dataclass(frozen=True)
class Explanation:
    """One question's verdict, and the decisions that led to it, in order."""

    trace_id: str
    entry: Entry
    decisions: list[Decision]
    earlier: list[Entry]  # The question and its verdict before each decision of a person, the oldest first.
    evaluated: bool  # Its campaign is an evaluation or a calibration, which keeps or drops nothing.
    calibration: dict[str, Any] | None = None  # Its record in items.jsonl, if its campaign calibrated it.


@checked
class Client:
    """Calls the server at `server`, or else the services of `home`, which it starts in this process if need be.

    Arguments override the HARDBANK_* variables, which override the YAML file `config`. Use it in a `with` block:
    services that it started stop at the end, and pause any campaign that is still running. A `campaign_id` may be
    "latest", except in `delete`.
    """

    def __init__(
        self,
        *,
        server: str | None = None,
        token: str | None = None,
        home: str | Path | None = None,
        config: str | Path | Config | None = None,
        encoding: str | None = None,
        on_warning: Callable[[str], None] = warnings.warn,
        on_note: Callable[[str], None] = lambda _: None,
    ) -> None:
        on_warning, on_note = _escaping(on_warning), _escaping(on_note)
        if not isinstance(config, Config):
            config = Config.load(config, os.environ, on_warning, server=server, home=home, encoding=encoding)
        elif server or home or encoding:
            raise TypeError("a config that is already loaded names its own server, home and encoding")
        self._config = config
        self._warn = on_warning
        self._note = on_note
        self._connection = Connection(self._config.hardbank, on_warning, token or os.environ.get("HARDBANK_TOKEN"))
        self.evaluations = Evaluations(self._connection, self._config, on_note, on_warning)
        self.calibrations = Calibrations(self._connection, self._config, on_note, on_warning)
        self.comparisons = Comparisons(self._connection, on_warning)
        self.reviews = Reviews(self._connection)
        self.tokens = Tokens(self._connection, on_warning)
        self.webhooks = Webhooks(self._connection)

    @cached_property
    def ops(self) -> "Ops":
        from hardbank.clients.sdk._ops import Ops

        return Ops(self._connection, self._config.hardbank)

    @property
    def home(self) -> Path:
        return self._config.hardbank.home

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()
        self._connection.functions.close()  # Last, since the calls in flight still need them.

    @property
    def stubs(self) -> Stubs:
        """Every service's stub, for an RPC that has no method here. A failed call raises one of our errors."""
        return self._connection.stubs()

    def harden(
        self,
        bank: BankLike,
        *,
        out: str | Path | None = None,
        on_progress: Callable[[Campaign], None] | None = None,
        **options: Unpack[HardenOptions],
    ) -> Report:
        """Starts a campaign and follows it. See `report.campaign.state` for how it stopped."""
        if out is not None:
            check_writable(Path(out), versions.file_of(bank))
        return self._finish(self.start(bank, **options), out, on_progress)

    def evaluate(
        self,
        bank: BankLike,
        *,
        target: str,
        out: str | Path | None = None,
        on_progress: Callable[[Campaign], None] | None = None,
        **options: Unpack[EvaluateOptions],
    ) -> Report:
        """Starts an evaluation and follows it to the end of its chain: see `report.metrics` and `report.comparison`."""
        if out is not None:
            check_writable(Path(out), versions.file_of(bank))
        return self._finish(self.evaluations.start(bank, target=target, **options), out, on_progress)

    def calibrate(
        self,
        bank: BankLike,
        *,
        out: str | Path | None = None,
        on_progress: Callable[[Campaign], None] | None = None,
        **options: Unpack[CalibrateOptions],
    ) -> Report:
        """Puts every question to every solver. See `report.calibration` for the ranking, and `calibrations.items`."""
        if out is not None:
            check_writable(Path(out), versions.file_of(bank))
        return self._finish(self.calibrations.start(bank, **options), out, on_progress)

    def _finish(
        self, campaign: Campaign, out: str | Path | None, on_progress: Callable[[Campaign], None] | None
    ) -> Report:
        functions = self._connection.functions.used_by(campaign)
        try:
            report = self.follow(campaign.campaign_id, out=out, on_progress=on_progress)
        except BaseException:
            if functions:  # They stop with this call, and the answers that they are working on should not be lost.
                self._pause_and_wait(campaign.campaign_id)
            raise
        finally:
            self._connection.functions.release(functions, ran_alone=True)
        if report.campaign.state == CAMPAIGN_STATE_COMPLETED:
            self.acknowledge(report.campaign.campaign_id)
        return report

    def _pause_and_wait(self, campaign_id: str) -> None:
        with suppress(HardbankError):  # It has stopped by itself, or its server is gone.
            self.pause(campaign_id)
            self.follow(campaign_id)

    def start(self, bank: BankLike, **options: Unpack[HardenOptions]) -> Campaign:
        """Uploads the files and starts a campaign, or goes on with the same one if that is not yet acknowledged."""
        submission = self._submission(bank, options)
        stubs = self._connection.stubs(for_work=True)
        return stubs.orchestrator.CreateCampaign(submission.upload(stubs)).campaign

    def estimate(self, bank: BankLike, **options: Unpack[HardenOptions]) -> orchestrator.EstimateCampaignResponse:
        """Checks all that `start` would, and says what the campaign would use. It calls no model."""
        submission = self._submission(bank, options)
        asked = submission.upload(self.stubs)
        request = orchestrator.EstimateCampaignRequest(harden=asked.harden, batch=asked.limits.batch)
        self._connection.functions.release(self._connection.functions.used_by(request))
        return self.stubs.orchestrator.EstimateCampaign(request)

    def follow(
        self, campaign_id: str, *, out: str | Path | None = None, on_progress: Callable[[Campaign], None] | None = None
    ) -> Report:
        """Waits until the campaign stops. Writes `out` after every round and at the end, if it has results."""
        written = 0
        for campaign in self.watch(campaign_id):
            if on_progress:
                on_progress(campaign)
            if out is None or campaign.state != CAMPAIGN_STATE_RUNNING:
                continue
            if campaign.progress.done and campaign.checkpoint.stage != STAGE_CHECK:  # Its calls are being waited for.
                prepare_report(campaign)
            if campaign.rounds_finished > written:
                written = campaign.rounds_finished
                self._write_round(campaign, Path(out))
        report = self.report(campaign.campaign_id)
        if out is not None and has_results(report.campaign):
            self._write(report, Path(out))
        return report

    def acknowledge(self, campaign_id: str) -> None:
        """Says that a completed campaign's result is safe, so that the same `start` now begins a new campaign."""
        self.stubs.orchestrator.AcknowledgeCampaign(orchestrator.AcknowledgeCampaignRequest(campaign_id=campaign_id))

    def watch(self, campaign_id: str) -> Iterator[Campaign]:
        """The campaign as it changes, until it stops. It reconnects when a server restarts."""
        request = orchestrator.WatchCampaignRequest(campaign_id=campaign_id)
        tries_left = 0
        while True:
            try:
                for update in self.stubs.orchestrator.WatchCampaign(request, timeout=_WATCH_SECONDS):
                    tries_left = _RECONNECTS
                    request.campaign_id = update.campaign.campaign_id  # "latest" could be another by then.
                    yield update.campaign
                return
            except UnavailableError:
                if not tries_left:
                    raise
                tries_left -= 1
                time.sleep(1)

    def pause(self, campaign_id: str) -> Campaign:
        """Asks for a pause and returns at once. The campaign pauses when its calls in flight are stored."""
        request = orchestrator.PauseCampaignRequest(campaign_id=campaign_id, request_id=uuid.uuid4().hex)
        return self.stubs.orchestrator.PauseCampaign(request).campaign

    def resume(self, campaign_id: str, *, give_up: bool = False, **limits: Unpack[LimitOptions]) -> Campaign:
        """Resumes a campaign and returns at once. `give_up` closes questions whose calls still fail as unanswered."""
        request = orchestrator.ResumeCampaignRequest(
            campaign_id=campaign_id,
            give_up=give_up,
            limits=call_limits(self._config.hardbank, limits),
            request_id=uuid.uuid4().hex,
        )
        return self._connection.stubs(for_work=True).orchestrator.ResumeCampaign(request).campaign

    def cancel(self, campaign_id: str) -> Campaign:
        request = orchestrator.CancelCampaignRequest(campaign_id=campaign_id, request_id=uuid.uuid4().hex)
        return self.stubs.orchestrator.CancelCampaign(request).campaign

    def delete(self, campaign_id: str) -> None:
        """Removes a campaign that is not at work, with its attempts, trail, analysis and comparison."""
        request = orchestrator.DeleteCampaignRequest(campaign_id=campaign_id, request_id=uuid.uuid4().hex)
        self.stubs.orchestrator.DeleteCampaign(request)

    def campaign(self, campaign_id: str) -> Campaign:
        return self.stubs.orchestrator.GetCampaign(orchestrator.GetCampaignRequest(campaign_id=campaign_id)).campaign

    def campaigns(self) -> Iterator[Campaign]:
        """Lists the campaigns, the newest first."""
        for page in pages(self.stubs.orchestrator.ListCampaigns, orchestrator.ListCampaignsRequest()):
            yield from page.campaigns

    def report(self, campaign_id: str) -> Report:
        """The campaign and its figures as they stand."""
        return self._report(campaign_id, 0)

    def entries(self, campaign_id: str) -> Iterator[Entry]:
        """Every question of the campaign, with its current verdict."""
        return self._entries(campaign_id, 0)

    def explain(self, campaign_id: str, question_id: str) -> Explanation:
        campaign = self.campaign(campaign_id)
        campaign_id = campaign.campaign_id
        found = self.stubs.verdict_store.GetEntry(
            store.GetEntryRequest(campaign_id=campaign_id, question_id=question_id)
        )
        decisions = list(self._decisions(campaign_id, question_id))
        item = find_item(self.stubs, campaign_id, question_id) if calibrates(campaign) else None
        keeps_all = not campaign.HasField("harden")
        return Explanation(campaign.trace_id, found.entry, decisions, list(found.earlier), keeps_all, item)

    def campaign_trail(self, campaign_id: str) -> Iterator[Decision]:
        """Lists the decisions that are about no one question, such as the stages and the writing of new questions."""
        return self._decisions(self.campaign(campaign_id).campaign_id, "")

    def _decisions(self, campaign_id: str, question_id: str) -> Iterator[Decision]:
        request = store.ListDecisionsRequest(campaign_id=campaign_id, question_id=question_id, only_own=True)
        for page in pages(self.stubs.verdict_store.ListDecisions, request):
            yield from page.decisions

    def bank(self, reference: str) -> Bank:
        """The stored bank that NAME@N, NAME@latest, a bank's id or a campaign's id means."""
        return versions.resolve(self.stubs, reference)[0]

    def banks(self, *, name: str = "", unnumbered: bool = False) -> Iterator[Bank]:
        """Lists the stored versions, the newest first. `unnumbered` adds the trials and the other partial banks."""
        for page in pages(self.stubs.verdict_store.ListBanks, store.ListBanksRequest(name=name, unnumbered=unnumbered)):
            yield from page.banks

    def correct(self, bank: str | Bank, *, dry_run: bool = False) -> dict[str, Any]:
        """Publishes a stored bank's next version, with reviewers' edits and rejections applied.

        It gives what `hardbank bank correct --json` prints, where `bank` is None if nothing was published.
        """
        bank_id = self.bank(bank if isinstance(bank, str) else bank.bank_id).bank_id
        request = orchestrator.PublishCorrectionsRequest(bank_id=bank_id, dry_run=dry_run)
        response = self.stubs.orchestrator.PublishCorrections(request)
        for warning in response.warnings:
            self._warn(warning)
        return corrections_document(response)

    def questions(self, bank_id: str) -> Iterator[Question]:
        """A stored bank, by its id, NAME@N or NAME@latest."""
        if split_reference(bank_id):  # The latest could be another by the next page.
            bank_id = self.bank(bank_id).bank_id
        for page in pages(self.stubs.verdict_store.ListQuestions, store.ListQuestionsRequest(bank_id=bank_id)):
            yield from page.questions

    def image(self, image: Image) -> bytes:
        """The file of one of a stored question's `images`."""
        if image.problem:
            raise NotFoundError(f"the image could not be read: {image.problem}", reason="NO_SUCH_IMAGE")
        return self.stubs.verdict_store.GetImage(store.GetImageRequest(sha256=image.sha256)).image.data

    def check(
        self,
        bank: BankLike,
        *,
        materials: str | Path | None = None,
        bank_format: BankMapping | None = None,
        encoding: str | None = None,
        video_patterns: Sequence[str] | None = None,
        frame_rate: float | None = None,
        allow_text_only: bool | None = None,
    ) -> dict[str, Any]:
        """Finds a bank's problems, and gives what `hardbank bank check --json` prints. A file starts no service."""
        from hardbank.clients.banks.checks import check_bank

        ours = self._config.hardbank
        encoding = encoding or ours.encoding
        reference = versions.reference_of(bank)
        stored = None if reference is None else versions.stored_reading(self, reference)
        given = {"video_patterns": video_patterns, "frame_rate": frame_rate, "allow_text_only": allow_text_only}
        folder, settings = None if materials is None else Path(materials), MaterialSettings.of(given, ours)
        reading = self._read(stored or bank, bank_format, encoding, folder, settings)
        return check_bank(reading, folder, encoding, settings).document()

    def diff(self, old: BankLike, new: BankLike, *, bank_format: BankMapping | None = None) -> dict[str, Any]:
        """Compares two files or stored banks, and gives what `hardbank bank diff --json` prints."""
        return versions.compare(self, self._version(old, bank_format), self._version(new, bank_format))

    def export(
        self,
        bank: BankLike,
        out: str | Path,
        *,
        format: str | None = None,
        like: str | Path | None = None,
        verbatim: bool = False,
        force: bool = False,
        materials: str | Path | None = None,
        with_videos: bool = False,
        bank_format: BankMapping | None = None,
        video_patterns: Sequence[str] | None = None,
        frame_rate: float | None = None,
        allow_text_only: bool | None = None,
        ask_anyway: bool = False,
    ) -> dict[str, Any]:
        """Writes a file or stored bank in another format, and gives what `hardbank bank export --json` prints.

        A dataset gets the videos of `materials`, or with `with_videos` those that the bank's campaign uploaded.
        """
        from hardbank.clients.formats.export import Export, choose_format
        from hardbank.clients.sdk._stored_videos import stored_videos

        if like and format not in (None, "original"):
            message = f"--like sets the format, so it cannot go with --format {format}"
            raise InvalidInputError(message, reason="BAD_FLAG")
        format = choose_format("original" if like else format, Path(out))
        if with_videos and format != "dataset":
            raise InvalidInputError(f"only a dataset holds videos, and the format is {format}", reason="BAD_FLAG")
        given = {"video_patterns": video_patterns, "frame_rate": frame_rate, "allow_text_only": allow_text_only}
        settings = MaterialSettings.of(given | {"ask_anyway": ask_anyway}, self._config.hardbank)
        source = self._version(bank, bank_format, materials, settings if format == "dataset" else None)
        if source.provenance.caveat:
            self._warn(f"{source.label}: {source.provenance.caveat}")
        relatives = versions.relatives(self, source) if format == "original" else []
        job = Export(source.questions, source.provenance, self._warn, source.layout_json, relatives, verbatim)
        job.image_bytes = source.image_bytes
        if like:
            model = self._version(Path(like), bank_format)
            job.relatives, job.layout_json = model.questions, model.layout_json
        if format == "dataset" and materials is not None and any(each.video_id for each in source.questions):
            config = self._config.hardbank
            whole = partial(versions.relatives, self, source)
            found = MaterialFiles(
                Path(materials), source.questions, config.home, self._warn, config.encoding, settings, whole
            )
            job.videos = stored_videos(self.stubs, found.upload(self.stubs), source.questions)
        elif with_videos:
            if not source.material_set_id:
                message = f"no stored campaign that made {source.label} had materials"
                advice = wording.either("; give the videos with --materials", ", so download it without videos")
                raise InvalidInputError(message + advice, reason="NO_MATERIALS")
            job.videos = stored_videos(self.stubs, source.material_set_id, source.questions)
        files = job.write(Path(out), format, replace=force)
        written = {"format": format, "questions": len(job.questions), "files": list(map(str, files))}
        return {"bank": source.label, **written, "left_out": job.left_out, "not_shown": job.not_shown}

    def _version(
        self,
        bank: BankLike,
        bank_format: BankMapping | None,
        materials: str | Path | None = None,
        settings: MaterialSettings | None = None,
    ) -> versions.Version:
        def read(given: BankLike) -> tuple[list[Question], str, Callable[[Image], bytes]]:
            reading = self._read(given, bank_format, None, None if materials is None else Path(materials), settings)
            spool = reading.images
            questions, layout_json = reading.accept(self._note, self._warn)
            return questions, layout_json, lambda image: spool.read(image) if spool.holds(image) else self.image(image)

        return versions.open_version(self, bank, read)

    def _read(
        self,
        bank: BankLike | Reading,
        bank_format: BankMapping | None,
        encoding: str | None,
        materials: Path | None,
        settings: MaterialSettings | None,
    ) -> Reading:
        """With `settings`, a column whose values name the materials' videos is taken for the video id."""
        ours = self._config.hardbank

        def read(mapping: BankMapping) -> Reading:
            if isinstance(bank, Reading):
                return bank
            return _bank_input.read(bank, mapping, encoding or ours.encoding, materials=materials)

        given = ours.bank_format.overridden_by(bank_format)
        if settings is None:
            return read(given)
        again = not isinstance(bank, Reading) and _bank_input.can_read_again(bank)
        return read_against(materials, settings, read, given, can_read_again=again)[0]

    def _submission(self, bank: BankLike, options: HardenOptions) -> Submission:
        return Submission(bank, options, self._config, self._note, self._warn, self._connection)

    def _report(self, campaign_id: str, through_round: int) -> Report:
        request = orchestrator.GetReportRequest(campaign_id=campaign_id, through_round=through_round)
        return self.stubs.orchestrator.GetReport(request).report

    def _entries(self, campaign_id: str, through_round: int) -> Iterator[Entry]:
        request = store.ListEntriesRequest(campaign_id=campaign_id, through_round=through_round)
        for page in pages(self.stubs.verdict_store.ListEntries, request):
            yield from page.entries

    def _write_round(self, campaign: Campaign, out: Path) -> None:
        """Writes the files as of the round that `campaign` had finished, though it may have moved on since."""
        report = self._report(campaign.campaign_id, campaign.rounds_finished)
        report.campaign.output_bank.CopyFrom(campaign.output_bank)
        if campaign.output_bank.question_count == report.overall.kept:  # Not so when it resumed within the next round.
            self._write(report, out, campaign.rounds_finished)

    def _write(self, report: Report, out: Path, through_round: int = 0) -> None:
        entries = self._entries(report.campaign.campaign_id, through_round)
        bank_id = report.campaign.output_bank.bank_id
        answers = self.evaluations.answers(report.campaign.campaign_id)
        items = self.calibrations.items(report.campaign.campaign_id) if report.HasField("calibration") else ()
        stored = StoredCalibration.of(self.stubs.verdict_store, report)
        published = self.questions(bank_id) if bank_id else ()
        write_results(out, report, entries, published, self._warn, answers, items, stored, self.image)


def _escaping(tell: Callable[[str], None]) -> Callable[[str], None]:
    """A message may quote a user's text, and is likely to be printed. It keeps its class, such as PoorFit."""
    return lambda message: tell(type(message)(escaped(message)))
