"""The SDK checks, compares and exports banks, and diagnoses, as the commands do."""

import json

from hardbank.clients.sdk import Client, diagnose
from tests.support import banks


def test_files_are_checked_compared_and_exported_with_no_home(hardbank, tmp_path):
    records = banks.plain(4)
    old = banks.write(tmp_path / "old.json", records)
    new = banks.write(tmp_path / "new.json", [records[0] | {"answer": "F"}, *records[1:3]])
    with Client(home=tmp_path / "unmade", on_warning=lambda _: None) as client:
        assert client.check(new) == hardbank("bank", "check", new, "--json", expect=2).json
        changes = client.diff(old, new)
        assert changes == hardbank("bank", "diff", old, new, "--json").json
        assert [len(changes[kind]) for kind in ("removed", "added", "edited")] == [1, 0, 1]
        assert client.export(old, tmp_path / "old.csv")["format"] == "csv"
        assert client.diff(old, tmp_path / "old.csv")["unchanged"] == 4
    assert not (tmp_path / "unmade").exists()


def test_the_final_bank_on_disk_is_the_published_one_which_latest_names(client, agent, tmp_path):
    bank = banks.write(tmp_path / "bank.json", banks.plain(8)[::-1])
    client.harden(bank, solver=agent.url, rounds=1, bank_name=tmp_path.name, out=tmp_path / "out")
    assert client.export("latest", tmp_path / "latest.json")["bank"] == f"{tmp_path.name}@2"
    written = json.loads((tmp_path / "out/accepted_questions_final.json").read_bytes())
    assert written == json.loads((tmp_path / "latest.json").read_bytes()) != []


def test_a_request_id_starts_one_campaign_though_nothing_is_continued(client, agent, tmp_path):
    bank = banks.write(tmp_path / "bank.json", banks.plain(2))
    first, repeat, other = (
        client.start(bank, solver=agent.url, rounds=1, continue_matching=False, request_id=f"{tmp_path}{name}")
        for name in "aab"
    )
    assert first.campaign_id == repeat.campaign_id != other.campaign_id
    for campaign in (first, other):
        client.follow(campaign.campaign_id)


def test_diagnose_finds_a_broken_config(tmp_path):
    (config := tmp_path / "hardbank.yaml").write_text("hardbank: {concurency: 3}")
    checks = diagnose(config=config, home=tmp_path / "unmade")
    assert any(check.area == "config" and "concurency" in check.detail for check in checks)
