"""`hardbank ops`, and moving an installation to PostgreSQL."""

import threading
import time
from contextlib import closing

import pytest

from hardbank.clients.sdk import Client, NotAllowedError
from hardbank.shared.maintenance.actions import STATES
from hardbank.v1.ops_pb2 import RestoreBackupRequest
from tests.support import banks, reviews
from tests.support.agent import ScriptedAgent
from tests.support.guarded import make_tokens
from tests.support.receiver import Receiver
from tests.support.sites import Site, frame_number, state

ODD_TEXT = "Which \0 or \1 or 名 is it?"


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_all_that_was_under_way_finishes_after_a_move_to_postgresql(tmp_path, postgres_url, agent):
    """With no log of workflows: a campaign, an evaluation that waits for its next offset, and a webhook's retry."""
    backup = tmp_path / "backup.zip"
    plan = banks.write(
        tmp_path / "plan.json", {"entries": [{"scenario": "all", "offset_seconds": at} for at in (0, 3)]}
    )
    with closing(Receiver()) as receiver, closing(ScriptedAgent()) as evaluated:
        settings = {"webhook_allow": receiver.url, "webhook_retry_seconds": 3}
        with closing(Site(tmp_path / "old", **settings)) as old:
            client, (materials, _) = old.client, old.video("videos", 4)
            agent.hold_after(3)
            bank = old.bank(reviews.unique(8, video_id="v1", task_type=ODD_TEXT))
            campaign = client.start(bank, solver=agent.url, materials=materials, concurrency=1, rounds=1).campaign_id
            agent.wait_for(4)
            secrets = make_tokens(old.address)
            with Client(server=old.address, token=secrets["admin"]) as admin:
                receiver.answers["/hook"] = [503] * 100
                admin.webhooks.add(f"{receiver.url}/hook", events=["review.requested"])
                review = reviews.doubted(admin)
                evaluated.hold_after(2)
                bank = old.bank(banks.plain(2))
                evaluation = admin.evaluations.start(bank, target="t", solver=evaluated.url, plan=plan).campaign_id
                eventually(lambda: next(admin.webhooks.deliveries()).attempts)
                eventually(lambda: admin.report(evaluation).campaign.evaluation.offsets_done)
                assert admin.ops.back_up(backup).caller == "admin person"
            with Client(server=old.address, token=secrets["operator"]) as operator:
                assert STATES[operator.ops.run("prune-frames").state] == "succeeded"
                with pytest.raises(NotAllowedError, match="needs the admin role"):
                    operator.ops.run("prune-spans", confirm=True)
            agent.release()
            evaluated.release()
        asked = len(agent.requests)
        receiver.answers.clear()

        with closing(Site(tmp_path / "new", postgres_url, **settings)) as new:
            restored = new.shell("ops", "restore", backup, "--yes", "--json").json
            assert (restored["counts"]["campaigns"], restored["counts"]["videos"]) == (2, 1)
            with Client(server=new.address, token=secrets["admin"], on_warning=lambda _: None) as client:
                assert [state(each) for each in client.campaigns()] == ["paused", "paused"]
                for each in (campaign, evaluation):
                    client.resume(each)
                    assert state(client.follow(each).campaign) == "completed"
                assert len(agent.requests) - asked == 5
                assert client.report(campaign).overall.verdicts["passed"] == 6
                assert client.report(evaluation).campaign.evaluation.offsets_done == 2
                assert next(client.entries(campaign)).question.task_type == ODD_TEXT
                assert frame_number(client, campaign, 1) == 2
                eventually(lambda: next(client.webhooks.deliveries(state="delivered"), None))
                assert len({post.headers["webhook-id"] for post in receiver.posts("/hook")}) == 1
                client.reviews.complete(review.review_id, "approve")
                reviews.doubted(client)  # New rows get numbers after the restored ones.
                client.tokens.revoke("viewer person")

                assert STATES[client.ops.restore(backup, confirm=True).state] == "succeeded"
                assert [token.name for token in client.tokens.list() if token.HasField("revoke_time")] == [
                    "viewer person"
                ]


@pytest.mark.slow
def test_a_home_is_backed_up_and_restored_with_no_server(hardbank, agent):
    bank = banks.write(hardbank.folder / "bank.json", banks.plain(4))
    assert "no home at" in hardbank("ops", "backup", "b.zip", expect=2).stderr
    run = ("run", bank, "--solver", agent.url, "--concurrency", 1, "--json")
    hardbank(*run, "--max-calls", 2, expect=3)

    assert "backup succeeded" in hardbank("ops", "backup", "b.zip").stdout

    assert "--force" in hardbank("ops", "backup", "b.zip", expect=2).stderr
    assert "Give --yes" in hardbank("ops", "restore", "b.zip", expect=2).stderr
    assert "no hardbank backup" in hardbank("ops", "restore", bank, "--yes", expect=2).stderr
    hardbank("ops", "restore", "b.zip", "--yes", "--home", "other")
    assert hardbank(*run, "--home", "other").json["kept"] == 3
    assert len(agent.requests) == 4
    assert [each["action"] for each in hardbank("ops", "history", "--json").json] == ["backup"]


@pytest.mark.slow
def test_a_home_whose_workflows_are_damaged_can_be_backed_up(hardbank, agent):
    run = ("run", banks.write(hardbank.folder / "bank.json", banks.plain(1)), "--solver", agent.url, "--home", "own")
    hardbank(*run)
    (hardbank.folder / "own" / "workflows.db").write_bytes(b"\xff" * 4096)

    assert "backup succeeded" in hardbank("ops", "backup", "b.zip", "--home", "own").stdout

    said = hardbank(*run, expect=1).stderr
    assert "workflows.db cannot be opened: file is not a database. `hardbank doctor`" in said


def test_an_operation_whose_server_was_killed_is_on_record_and_blocks_nothing(tmp_path):
    def stalled():
        yield RestoreBackupRequest(options={"confirmation": "restore"})
        over.wait()

    over = threading.Event()
    with closing(Site(tmp_path)) as site:
        restore = site.stubs.ops.RestoreBackup.future(stalled())
        eventually(lambda: list(site.ops.history()))
        site.server.kill()
        over.set()
        assert restore.exception()
        site.start()

        site.ops.run("prune-frames")

        assert [STATES[each.state] for each in site.ops.history()] == ["succeeded", "interrupted"]
