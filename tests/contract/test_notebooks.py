"""The SDK as a notebook uses it: banks in memory, functions as models, plain records and wrong arguments."""

import asyncio
import json
import uuid
from pathlib import Path

import numpy
import pytest

from hardbank.clients.sdk import Client, InvalidInputError, record, records
from tests.support import banks


@pytest.fixture
def bank():
    return banks.plain(8, task_type=uuid.uuid4().hex)


def verdicts(client, report):
    return {each["question_id"]: each["verdict"] for each in records(client.entries(report.campaign.campaign_id))}


def test_a_frame_is_hardened_by_functions_inside_a_running_loop_and_gives_plain_records(client, bank):
    import pandas

    seen = []

    def solver(request):
        seen.append(request)
        return "red"

    async def holdout(request):
        await asyncio.sleep(0)
        return "B"

    async def cell():
        return client.harden(pandas.DataFrame(bank), solver=solver, holdout=holdout)

    report = asyncio.run(cell())

    summary = json.loads(json.dumps(record(report)))
    assert (summary["state"], summary["kept"], report.campaign.holdout_result.before.value) == ("completed", 6, 0.25)
    assert summary["provenance"]["solver"]["name"].startswith("solver (function ")
    table = pandas.DataFrame(records(client.entries(summary["campaign_id"])))
    assert table.groupby("verdict").size().to_dict() == {"filtered_too_easy": 2, "passed": 6}
    assert table.loc[0, ["question", "answer", "pick"]].tolist() == [bank[0]["question"], "A", "red"]
    shown = {field.name for request in seen for field, _ in request.ListFields()}
    assert shown == {"attempt_id", "question_id", "question", "options", "view", "max_steps"}
    assert client.diff(bank, report.campaign.output_bank)["unchanged"] == 6


@pytest.mark.parametrize("is_async", [False, True])
def test_what_a_function_raises_or_wrongly_returns_is_an_error_and_never_a_miss(client, bank, is_async):
    def solver(request):
        if failure := {"q1": RuntimeError("no quota"), "q2": SystemExit(), "q3": KeyboardInterrupt()}.get(
            request.question_id
        ):
            raise failure
        return 1 if request.question_id == "q5" else "A"

    async def awaited(request):
        return solver(request)

    report = client.harden(bank, solver=awaited if is_async else solver)

    assert (record(report)["state"], record(report)["pause_cause"], report.overall.kept) == ("paused", "errors", 2)
    assert [name for name, kind in verdicts(client, report).items() if kind == "undecided"] == ["q1", "q2", "q3", "q5"]
    assert "RuntimeError: no quota" in client.explain(report.campaign.campaign_id, "q1").entry.verdict.reason


CELL = """
def solver(request):
    asked.append(request.question_id)
    time.sleep(0.05)
    return PICK
report = client.harden(bank, solver=solver, concurrency=1, on_progress=on_progress, **options)
"""


@pytest.mark.slow
def test_a_cell_that_is_run_again_goes_on_and_an_edited_one_starts_afresh(client, bank):
    import time

    def interrupt(campaign):
        if campaign.progress.done:
            raise KeyboardInterrupt

    bank = banks.plain(16, task_type=uuid.uuid4().hex)
    notebook = {"__name__": "__main__", "client": client, "bank": bank, "time": time, "asked": [], "PICK": "A"}

    def run(on_progress=None, source=CELL, **options):
        notebook.update(on_progress=on_progress, options=options)
        exec(source, notebook)
        return notebook["report"]

    with pytest.raises(KeyboardInterrupt):
        run(interrupt)
    assert record(client.campaign("latest"))["state"] == "paused"
    assert 0 < len(notebook["asked"]) < 16
    assert run(source="\n\n" + CELL).campaign.run == 2
    assert sorted(notebook["asked"]) == sorted(each["question_id"] for each in bank)

    notebook["bank"] = bank[:4]
    paused = run(max_calls=2, solver_revision="1").campaign
    notebook["PICK"] = "B"
    for source, easy in ((CELL, "q1"), (CELL.replace("return PICK", "return PICK and 'C'"), "q2")):
        report = run(source=source, solver_revision="1")
        assert report.campaign.campaign_id != paused.campaign_id
        assert [name for name, kind in verdicts(client, report).items() if kind != "passed"] == [easy]

    resumed = client.follow(client.resume(paused.campaign_id, max_calls=100).campaign_id)
    assert resumed.overall.verdicts["undecided"] == 2
    assert "repeat the SDK call" in client.explain(paused.campaign_id, "q3").entry.verdict.reason


def test_an_evaluation_takes_records_and_a_function(client, bank):
    report = client.evaluate(bank, target=uuid.uuid4().hex, solver=lambda request: request.options[0])

    assert record(report)["overall"]["pass_rate"] == 0.25


def test_a_calibration_ranks_functions_on_a_stored_bank(client, bank):
    def always(letter):
        return lambda request: letter

    def knows(request):
        return "ABCD"[int(request.question_id[1:]) % 4]

    name = uuid.uuid4().hex
    client.harden(bank, solver=always("A"), bank_name=name)
    report = client.calibrate(f"{name}@latest", solver=[always("A"), always("B"), knows])

    assert [round(each["accuracy"], 2) for each in record(report)["models"]] == [1, 0.33, 0]


def test_a_function_is_refused_where_it_could_not_be_called(client, bank):
    with Client(server="hardbank.invalid:7870") as remote, pytest.raises(InvalidInputError, match="running_solver"):
        remote.harden(bank, solver=lambda request: "A")
    with pytest.raises(InvalidInputError, match="a schedule outlives this process"):
        client.evaluations.schedule(bank, target="t", cron="@weekly", solver=lambda request: "A")


def test_a_number_from_numpy_is_a_cap_too(client, bank):
    report = client.harden(bank, solver=lambda request: "A", max_calls=numpy.int64(2), concurrency=numpy.int64(1))

    assert record(report)["pause_cause"] == "budget"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c, b: c.harden(b, solvr="x"), 'harden\\(\\) has no option "solvr". Did you mean "solver"'),
        (lambda c, b: c.harden(b, rounds="3"), "rounds must be a whole number, not '3'"),
        (lambda c, b: c.harden(b, max_cost="5"), "max_cost must be a number, not '5'"),
        (lambda c, b: c.harden(b, rounds=0), "max_rounds must be from 1"),
        (lambda c, b: c.harden(b, limit=-1), "limit must be from 1"),
        (lambda c, b: c.harden(b, preset="strikt"), 'Did you mean "strict"'),
        (lambda c, b: c.harden(b, solver=3), "solver must be text, a function or a list"),
        (lambda c, b: c.harden(b, solver=[]), "solver names no model"),
        (lambda c, b: c.harden(b, solver=lambda question, options: "A"), "must take one argument"),
        (lambda c, b: c.harden(b, writer=lambda request: "A"), "writer must be text, not a function"),
        (lambda c, b: c.harden(b, bank_format={"question": "q"}), "bank_format must be a BankMapping, not a dict"),
        (lambda c, b: c.harden(b, task_types=[1]), "task_types must be a list of text, not \\[1\\]"),
        (lambda c, b: c.harden(None), "bank must be text, a path, a Bank or records"),
        (lambda c, b: c.harden([]), "the list: the bank holds no questions"),
        (lambda c, b: c.harden(b, "local"), "too many positional arguments"),
        (lambda c, b: c.evaluate(b), "missing a required .*argument: 'target'"),
        (lambda c, b: c.evaluate(b, target="t", rounds=2), 'no option "rounds"'),
        (lambda c, b: c.entries(7), "campaign_id must be text, not 7"),
        (lambda c, b: c.reviews.list(overdue="no"), "overdue must be True or False"),
        (lambda c, b: c.export(b, Path("x.csv"), format="excel"), 'does not know "excel"'),
        (lambda c, b: Client(hom="x"), 'Client\\(\\) has no option "hom". Did you mean "home"'),
        (lambda c, b: records("latest"), "takes results such as"),
    ],
)
def test_a_wrong_argument_is_named(client, bank, call, message):
    with pytest.raises(InvalidInputError, match=message):
        call(client, bank)


def test_an_unknown_option_is_still_a_type_error(client, bank):
    with pytest.raises(TypeError):
        client.start(bank, nonsense=1)
