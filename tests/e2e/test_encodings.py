"""Every file of an evaluation is decoded alike. The samples are model-written."""

import json
import warnings

import pytest

from hardbank.clients.sdk import Client
from tests.support.languages import sample


def test_each_file_gets_its_notice_unless_the_encoding_is_named(tmp_path):
    plan = {"slices": {"żółty kubek na półce": {"question_ids": ["q0"]}}}
    video = json.loads(sample("json", "pl", 3))[0]["video_id"]
    (tmp_path / "materials").mkdir()
    files = {
        "bank.json": sample("json", "pl", 3),
        "answers.csv": sample("predictions", "pl", 3),
        f"materials/{video}.srt": sample("srt", "pl", 30),
        "plan.json": json.dumps(plan, ensure_ascii=False),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, "cp1250")
    (tmp_path / f"materials/{video}.tr.srt").write_text(sample("srt", "tr", 30), "utf-8")
    options = {
        "materials": tmp_path / "materials",
        "solver": f"recorded:{tmp_path / 'answers.csv'}",
        "plan": tmp_path / "plan.json",
    }

    def start(client, **more):
        return client.evaluations.start(tmp_path / "bank.json", target="bot", **options, **more)

    with Client(home=tmp_path / "home") as client:
        with pytest.warns(UserWarning) as guessed:
            start(client)
        with warnings.catch_warnings(record=True, action="always") as named:
            campaign = start(client, encoding="cp1250")
    noticed = {str(each.message).partition(": it was read as")[0] for each in guessed}
    assert noticed >= {str(tmp_path / name) for name in files}
    assert not any("it was read as" in str(each.message) for each in named)
    assert list(campaign.evaluate.plan.slices) == list(plan["slices"])
