"""The maintenance actions: in one process on SQLite, and on PostgreSQL with two replicas of Materials behind it."""

import json
import os
import sqlite3
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from queue import Queue

import grpc
import psycopg
import pytest

from hardbank.clients.sdk import InvalidInputError, PreconditionError
from hardbank.shared.maintenance.actions import STATES
from hardbank.v1.maintenance_pb2 import DUMP_STEP_HOLD, DUMP_STEP_OPEN, DumpStoreRequest
from hardbank.v1.maintenance_pb2_grpc import MaintenanceServiceStub
from hardbank.v1.materials_pb2 import SearchRequest
from hardbank.v1.ops_pb2 import (
    ACTION_REINDEX,
    CHECK_STATUS_FAILED,
    DiagnoseRequest,
    GetOperationRequest,
    RestoreBackupRequest,
    StartOperationRequest,
)
from hardbank.v1.verdict_store_pb2 import UploadBankRequest, UploadImagesRequest
from tests.support import banks, reviews
from tests.support.pictures import b64, picture
from tests.support.sites import Site, frame_number, rewritten, rows_in, state

on_postgresql = pytest.mark.usefixtures("_on_postgresql")
NOW = timedelta(0)
BANKS = "tables/verdict_store/banks.jsonl"
REFUSE_ON_SQLITE = [
    "CREATE TRIGGER t AFTER INSERT ON reviews WHEN NEW.review_id = 'r-refused' "
    "BEGIN SELECT RAISE(ABORT, 'no room'); END"
]
REFUSE_ON_POSTGRESQL = [
    "CREATE FUNCTION refuse() RETURNS trigger AS $$BEGIN RAISE 'no room'; END$$ LANGUAGE plpgsql",
    "CREATE CONSTRAINT TRIGGER t AFTER INSERT ON reviews INITIALLY DEFERRED "
    "FOR EACH ROW WHEN (NEW.review_id = 'r-refused') EXECUTE FUNCTION refuse()",
]


@pytest.fixture(scope="module")
def _on_sqlite(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site"))) as made:
        yield made


@pytest.fixture(scope="module")
def _on_postgresql(tmp_path_factory, postgres):
    with closing(Site(tmp_path_factory.mktemp("site"), postgres.new_database(), replicas=2)) as made:
        yield made


@pytest.fixture
def site(request, database):
    return request.getfixturevalue("_on_postgresql" if "_on_postgresql" in request.fixturenames else f"_on_{database}")


def succeeded(operation):
    assert STATES[operation.state] == "succeeded", operation.summary
    return dict(operation.result.counts)


def failure(operation):
    assert STATES[operation.state] == "failed", operation.summary
    return operation.summary


def backed_up(site, path):
    succeeded(site.ops.back_up(path))
    return path


def add_bank(site, size=1):
    upload = UploadBankRequest(name="marker", questions=banks.messages(reviews.unique(size)))
    return site.stubs.verdict_store.UploadBank(iter([upload])).bank.bank_id


def holdings(site):
    client = site.client
    campaigns = [(each.campaign_id, each.state) for each in client.campaigns()]
    return [each.bank_id for each in client.banks()], list(client.reviews.list()), campaigns


def sql(site, store, statement):
    if site.database_url:
        with psycopg.connect(site.database_url) as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()
    with closing(sqlite3.connect(site.home / f"{store}.db")) as connection, connection:
        return connection.execute(statement).fetchall()


class TestBackupAndRestore:
    @pytest.mark.slow
    def test_a_campaign_that_has_ended_since_goes_on_again_from_the_backup(self, site, agent, tmp_path):
        client = site.client
        agent.hold_after(4)
        campaign_id = client.start(site.bank(reviews.unique(8)), solver=agent.url, concurrency=1).campaign_id
        agent.wait_for(5)
        backup = backed_up(site, tmp_path / "b.zip")
        assert campaign_id in failure(site.ops.restore(backup, confirm=True))
        client.resume(campaign_id)  # So the log of workflows has a second run, which the restored one must repeat.
        agent.release()
        first, later = client.follow(campaign_id), add_bank(site)

        restore = site.ops.restore(backup, confirm=True)

        succeeded(restore)
        assert state(client.report(campaign_id).campaign) == "paused"
        assert later not in holdings(site)[0]
        client.resume(campaign_id)
        second = client.follow(campaign_id)
        assert (state(second.campaign), second.overall.verdicts) == ("completed", first.overall.verdicts)
        assert (len(agent.requests), second.campaign.run) == (8 + 4, 2)
        with zipfile.ZipFile(site.home / f"backups/before-{restore.operation_id}.zip") as earlier:
            assert later.encode() in earlier.read(BANKS)

    @on_postgresql
    def test_postgresql_moves_to_sqlite_and_a_stopped_campaign_gets_its_time_again(
        self, site, _on_sqlite, agent, tmp_path
    ):
        source, site = site, _on_sqlite
        paused = source.client.harden(
            source.bank(reviews.unique(2)), solver=agent.url, max_calls=1, concurrency=1
        ).campaign
        many = add_bank(source, 1100)  # More than is read or written at once.

        succeeded(site.ops.restore(backed_up(source, tmp_path / "b.zip"), confirm=True))

        assert list(site.client.questions(many)) == list(source.client.questions(many))
        restored = site.client.report(paused.campaign_id).campaign
        assert restored.pause_cause == paused.pause_cause
        assert restored.expire_time.ToNanoseconds() > paused.expire_time.ToNanoseconds()

    @pytest.mark.slow
    def test_a_backup_is_of_one_moment_in_every_service(self, site, tmp_path):
        """The Orchestrator's snapshot, which falls between VerdictStore's and Review's, is kept waiting."""

        def write_in_turn():
            while not making.done():
                reviews.doubted(site.client)
                add_bank(site)

        at_rest = sql(site, "review", "SELECT count(*) FROM reviews")[0][0] - len(holdings(site)[0])
        with ThreadPoolExecutor() as threads, grpc.insecure_channel(site.address) as channel:
            steps = Queue()
            steps.put(DumpStoreRequest(step=DUMP_STEP_OPEN, store="orchestrator"))
            steps.put(DumpStoreRequest(step=DUMP_STEP_HOLD))
            holding = MaintenanceServiceStub(channel).DumpStore(iter(steps.get, None))
            next(holding), next(holding)
            making = threads.submit(backed_up, site, tmp_path / "b.zip")
            writing = threads.submit(write_in_turn)
            time.sleep(1.5)
            steps.put(None)
            backup, _ = making.result(), writing.result()

        assert rows_in(backup, "review/reviews") - rows_in(backup, "verdict_store/banks") - at_rest in (0, 1)

    @on_postgresql
    def test_a_backup_holds_every_table_but_leases_and_the_history(self, site, tmp_path):
        members = zipfile.ZipFile(backed_up(site, tmp_path / "b.zip")).namelist()

        found = sql(site, "", "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        lasting = {name for (name,) in found if not name.endswith(("_leases", "_version"))}
        held = {name.rpartition("/")[2].removesuffix(".jsonl") for name in members if name.startswith("tables/")}
        assert lasting - held == {"operations", "operation_requests"}
        assert (tmp_path / "b.zip").stat().st_mode & 0o077 == 0

    @pytest.mark.slow
    def test_a_bad_file_changes_nothing(self, site, tmp_path):
        add_bank(site)
        good, bad = backed_up(site, tmp_path / "good.zip"), tmp_path / "bad.zip"
        add_bank(site)
        before = holdings(site)
        changes = {
            "newer hardbank; upgrade": lambda _, manifest: manifest.update(format=2),
            "orchestrator tables are from a newer": lambda _, manifest: manifest["revisions"].update(
                orchestrator={"orchestrator": "9999"}
            ),
            "lacks the review tables": lambda _, manifest: manifest["revisions"].pop("review"),
            "no table or video": lambda members, _: members.update({"../escaped": b""}),
            "missing or cut short": lambda members, _: members.pop("tables/orchestrator/campaigns.jsonl"),
            "UNIQUE": lambda members, _: members.update({BANKS: members[BANKS] + members[BANKS].splitlines(True)[1]}),
            "does not fit": lambda members, _: members.update({BANKS: members[BANKS] + b'["x","x","x",1,""]\n'}),
        }

        for told, change in changes.items():
            assert told in failure(site.ops.restore(rewritten(good, bad, change), confirm=True))
        content = good.read_bytes()
        at = content.index(BANKS.encode()) + len(BANKS) + 40
        for told, damaged in {
            "cut short": content[:-100],
            "damaged": content[:at] + b"\0" * 9 + content[at + 9 :],
        }.items():
            bad.write_bytes(damaged)
            assert told in failure(site.ops.restore(bad, confirm=True))
        assert succeeded(site.ops.restore(good, dry_run=True))["rows"]

        assert holdings(site) == before

    def test_a_store_that_fails_before_or_in_its_commit_loses_nothing(self, site, agent, tmp_path):
        """A trigger fails at once on SQLite. On PostgreSQL it fails in the commit, after the Orchestrator's."""
        marked = reviews.doubted(site.client).review_id
        good = backed_up(site, tmp_path / "good.zip")
        table = "tables/review/reviews.jsonl"
        bad = rewritten(
            good,
            tmp_path / "bad.zip",
            lambda members, _: members.update({table: members[table].replace(marked.encode(), b"r-refused")}),
        )
        site.client.harden(site.bank(reviews.unique()), solver=agent.url)
        before = holdings(site)
        for statement in REFUSE_ON_POSTGRESQL if site.database_url else REFUSE_ON_SQLITE:
            sql(site, "review", statement)

        operation = site.ops.restore(bad, confirm=True)

        sql(site, "review", "DROP TRIGGER t" + " ON reviews" * bool(site.database_url))
        assert "no room" in failure(operation)
        assert ("put back" in operation.summary) == bool(site.database_url)
        assert (holdings(site), operation.partly_restored) == (before, False)
        add_bank(site)


class TestPruning:
    def test_only_the_trails_of_old_ended_campaigns_go(self, site, agent):
        client = site.client
        ended = client.harden(site.bank(reviews.unique(2)), solver=agent.url).campaign.campaign_id
        paused = client.harden(site.bank(reviews.unique(3)), solver=agent.url, max_calls=1, concurrency=1).campaign
        assert state(paused) == "paused"

        assert not succeeded(site.ops.run("prune-spans", confirm=True)).get("spans")
        foretold = succeeded(site.ops.run("prune-spans", older_than=NOW, dry_run=True))
        assert client.explain(ended, "q0").decisions
        assert succeeded(site.ops.run("prune-spans", older_than=NOW, confirm=True)) == foretold

        assert not client.explain(ended, "q0").decisions
        assert client.explain(paused.campaign_id, "q0").decisions
        assert sum(client.report(ended).overall.verdicts.values()) == 2

    @on_postgresql
    def test_old_frames_go_from_every_replica(self, site, agent):
        bank, (folder, _) = site.bank(reviews.unique(video_id="v1")), site.video("framed", 4)
        campaign_id = site.client.harden(bank, solver=agent.url, materials=folder, rounds=1).campaign.campaign_id

        def cached():
            return [path for path in site.folder.glob("*/frames/**/*") if path.is_file()]

        while len({path.relative_to(site.folder).parts[0] for path in cached()}) < len(site.replicas):
            frame_number(site.client, campaign_id, 1)
        for path in (old := cached()):
            os.utime(path, (0, time.time() - 31 * 86400))
        frame_number(site.client, campaign_id, 2)

        assert succeeded(site.ops.run("prune-frames", dry_run=True))["frames"] == len(old)
        assert succeeded(site.ops.run("prune-frames"))["frames"] == len(old)

        assert len(cached()) == 1
        assert frame_number(site.client, campaign_id, 1) == 2

    @on_postgresql
    def test_orphans_are_found_and_pruned_and_what_is_used_stays(self, site, agent):
        (kept, kept_file), (dropped, dropped_file) = site.video("kept", 5), site.video("dropped", 6)
        bank = site.bank(reviews.unique(video_id="v1"))
        used, unused = (
            site.client.harden(bank, solver=agent.url, materials=folder, rounds=1).campaign.campaign_id
            for folder in (kept, dropped)
        )
        site.client.delete(unused)

        found = site.ops.run("check-materials")

        counts = succeeded(found)
        assert (counts["orphaned_sets"], counts["orphaned_bytes"]) == (1, dropped_file.stat().st_size)
        assert {note.kind for note in found.result.notes} == {"orphaned_set", "orphaned_video"}
        succeeded(site.ops.run("prune-materials", confirm=True))
        assert dropped_file.exists(), "a young file may be an upload that is under way"
        succeeded(site.ops.run("prune-materials", confirm=True, older_than=NOW))
        assert (kept_file.exists(), dropped_file.exists()) == (True, False)
        assert not any(succeeded(site.ops.run("check-materials", read_videos=True)).values())
        assert frame_number(site.client, used, 2) == 4

    @pytest.mark.slow
    def test_a_lost_or_damaged_video_is_found_and_a_restore_mends_it(self, site, agent, tmp_path):
        folder, stored = site.video("spoilt", 7)
        site.client.harden(site.bank(reviews.unique(video_id="v1")), solver=agent.url, materials=folder, rounds=1)
        backup = backed_up(site, tmp_path / "whole.zip")

        for kind, spoil in {"missing_video": stored.unlink, "damaged_video": lambda: stored.write_text("?")}.items():
            spoil()
            assert succeeded(site.ops.run("check-materials", read_videos=True))[f"{kind}s"] == 1
            assert [note.kind for note in site.ops.back_up(tmp_path / f"{kind}.zip").result.notes] == [kind]
        succeeded(site.ops.restore(backup, confirm=True))

        assert stored.read_bytes() == (folder / "v1.mp4").read_bytes()


@on_postgresql
@pytest.mark.slow
def test_images_come_back_from_a_backup_and_only_unused_ones_are_pruned(site, agent, tmp_path):
    shown, unshown, unused = (picture(seed) for seed in (21, 22, 23))
    record = reviews.unique()[0] | {"image": b64(shown), "solution_image": b64(unshown)}
    site.client.harden(site.bank([record]), solver=agent.url, rounds=1)
    site.stubs.verdict_store.UploadImages(UploadImagesRequest(files=[unused]))
    succeeded(site.ops.back_up(tmp_path / "images.zip", with_videos=False))
    sql(site, "verdict_store", "DELETE FROM images")

    succeeded(site.ops.restore(tmp_path / "images.zip", confirm=True))

    assert succeeded(site.ops.run("check-materials"))["orphaned_images"] == 1
    assert "orphaned_images" not in succeeded(site.ops.run("prune-materials", confirm=True))
    assert succeeded(site.ops.run("prune-materials", confirm=True, older_than=NOW))["orphaned_images"] == 1
    assert {bytes(data) for (data,) in sql(site, "verdict_store", "SELECT data FROM images")} == {shown, unshown}


@pytest.mark.slow
def test_reindex_replaces_stale_embeddings(site, agent):
    folder = banks.write(site.folder / "text/v1.json", banks.timeline()).parent
    report = site.client.harden(site.bank(reviews.unique(video_id="v1")), solver=agent.url, materials=folder, rounds=1)
    asked = SearchRequest(
        material_id=next(site.client.entries(report.campaign.campaign_id)).material_id, queries=["cat"]
    )
    site.stubs.materials.Search(asked)
    vectors = sql(site, "materials", "SELECT * FROM embeddings ORDER BY key")
    sql(site, "materials", f"UPDATE embeddings SET key = 'of another model' WHERE key = '{vectors[0][0]}'")

    assert succeeded(site.ops.run("check-materials"))["stale_embeddings"] == 1
    counts = succeeded(site.ops.run("reindex"))

    assert (counts["embeddings_made"], counts["embeddings_deleted"], counts["tables"] > 20) == (1, 1, True)
    assert sql(site, "materials", "SELECT * FROM embeddings ORDER BY key") == vectors


class TestEveryAction:
    def test_a_dangerous_one_needs_its_confirmation_and_a_wrong_option_is_refused(self, site, tmp_path):
        (empty := tmp_path / "empty.zip").touch()
        before = len(list(site.ops.history()))

        for call in (lambda: site.ops.run("prune-spans"), lambda: site.ops.restore(empty)):
            with pytest.raises(PreconditionError, match="its confirmation must be"):
                call()
        for told, action, given in [
            ("takes no dry_run", "reindex", {"dry_run": True}),
            ("older_than must be", "prune-frames", {"older_than": timedelta(-1)}),
            ("at most 24 hours", "reindex", {"timeout": timedelta(2)}),
            ("CreateBackup", "backup", {}),
            ("there is no action", "ls", {}),
        ]:
            with pytest.raises(InvalidInputError, match=told):
                site.ops.run(action, **given)
        with pytest.raises(grpc.RpcError, match="must be one of"):
            site.stubs.ops.StartOperation(StartOperationRequest(action=99))

        assert len(list(site.ops.history())) == before

    @pytest.mark.slow
    def test_one_runs_at_a_time_until_its_time_out(self, site):
        def stalled():
            yield RestoreBackupRequest(options={"dry_run": True, "timeout": {"seconds": 2}})
            answered.wait()

        answered = threading.Event()
        restore = site.stubs.ops.RestoreBackup.future(stalled())
        try:
            while not (running := next(site.ops.history(), None)) or STATES[running.state] != "running":
                time.sleep(0.02)
            with pytest.raises(PreconditionError, match=running.operation_id):
                site.ops.run("reindex")
            assert STATES[restore.result().operation.state] == "timed_out"
        finally:
            answered.set()

    def test_a_backup_that_times_out_leaves_no_file_and_holds_nobody_up(self, site, tmp_path):
        assert STATES[site.ops.back_up(tmp_path / "b.zip", timeout=timedelta(milliseconds=5)).state] == "timed_out"

        assert not list(tmp_path.iterdir())
        add_bank(site)

    def test_it_is_on_record_with_its_span_and_a_repeat_is_the_same_one(self, site):
        request = StartOperationRequest(action=ACTION_REINDEX, request_id="once")
        operation_id = site.stubs.ops.StartOperation(request).operation.operation_id
        ended = site.stubs.ops.GetOperation(GetOperationRequest(operation_id=operation_id, wait=True)).operation

        assert site.stubs.ops.StartOperation(request).operation.operation_id == operation_id
        assert next(site.ops.history()) == ended
        assert (ended.span.name, ended.span.summary) == ("reindex", ended.summary)
        assert json.loads(ended.span.input_json).items() >= {"risk": "moderate", "timeout": "21600s"}.items()
        assert f"({ended.span.name}) succeeded trace_id={ended.span.trace_id}" in site.server.stderr


def test_the_doctor_hears_from_every_replica(_on_postgresql):
    checks = {(check.area, check.name): check for check in _on_postgresql.stubs.ops.Diagnose(DiagnoseRequest()).checks}

    assert checks["services", "materials"].detail == "2 replicas answered"
    assert checks["database", "materials"].services == ["materials"]
    assert {name for area, name in checks if area == "database"} >= {"PostgreSQL", "verdict_store", "orchestrator"}
    assert not [check for check in checks.values() if check.status == CHECK_STATUS_FAILED]
