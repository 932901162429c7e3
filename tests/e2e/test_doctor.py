"""`hardbank doctor`, mostly on installations that are broken."""

import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from hardbank.services.ops import history
from hardbank.shared.maintenance.checks import STATUSES, of_folder
from hardbank.shared.names import SERVICES
from hardbank.v1.ops_pb2 import ACTION_RESTORE, Operation
from tests.support import banks
from tests.support.guarded import make_tokens
from tests.support.model_server import ModelServer
from tests.support.processes import free_ports


def doctor(hardbank, *arguments, expect):
    """The checks by their names. Whatever is not well says how to mend it."""
    result = hardbank("doctor", "--json", *arguments, expect=expect)
    checks = result.json["checks"]
    assert all((check["status"] == "ok") == (check["remedy"] is None) for check in checks)
    assert "hunter2" not in result.stdout + result.stderr
    return {check["name"]: check for check in checks}


def failed(checks):
    return {name for name, check in checks.items() if check["status"] == "failed"}


def test_a_new_machine_is_well_and_is_left_as_it_was(hardbank):
    assert ", 0 failed." in hardbank("doctor").stdout
    assert not (hardbank.folder / ".hardbank").exists()


def test_every_wrong_setting_is_named_in_one_run(hardbank):
    (hardbank.folder / "hardbank.yaml").write_text("hardbank:\n  concurency: 3\n")
    (hardbank.folder / "file").touch()
    hardbank.env |= {
        "HARDBANK_MAX_TRIES": "many",
        "HARDBANK_DATABSE_URL": "postgresql://ada:hunter2@127.0.0.1/x",
        "HARDBANK_TLS_CERT": "cert.pem",
        "HARDBANK_SERVICE_KEY": "hunter2",
        "HARDBANK_WEBHOOK_ALLOW": "ftp://127.0.0.1",
        "HARDBANK_WRITER": "nobody",
        "HARDBANK_EMBEDDING_MODEL": "nowhere",
        "HARDBANK_HOME": "file/home",
    }

    checks = doctor(hardbank, expect=1)

    assert failed(checks) == {
        *("file", "HARDBANK_MAX_TRIES", "TLS", "HARDBANK_SERVICE_KEY"),
        *("webhook_allow", "writer", "embeddings", "home"),
    }
    assert 'Did you mean "concurrency"' in checks["file"]["detail"]
    assert checks["HARDBANK_DATABSE_URL"]["remedy"] == "Rename it to HARDBANK_DATABASE_URL."


@pytest.mark.slow
def test_damaged_and_newer_files_are_found_and_the_remedy_for_the_workflows_works(hardbank, agent):
    home, run = hardbank.folder / ".hardbank", ("run", "bank.json", "--solver", agent.url, "--concurrency", 1)
    banks.write(hardbank.folder / "bank.json", banks.plain(4))
    hardbank(*run, "--max-calls", 2, expect=3)
    shutil.copytree(home, spoilt := hardbank.folder / "spoilt")
    (spoilt / "workflows.db").write_text("no database" * 100)
    with (spoilt / "verdict_store.db").open("r+b") as file:
        file.seek(3 * 4096)
        file.write(b"\xff" * 4096)
    for store, statement in {
        "review": "UPDATE review_version SET version_num = '9'",
        "materials": "DROP TABLE nodes",
    }.items():
        with closing(sqlite3.connect(spoilt / f"{store}.db")) as connection, connection:
            connection.execute(statement)

    with sa.create_engine(f"sqlite:///{spoilt}/operations.db", poolclass=sa.NullPool).begin() as database:
        history.STORE.migrate(database)
        history.begin(database, Operation(operation_id="o-1", action=ACTION_RESTORE, partly_restored=True))

    checks = doctor(hardbank, "--home", spoilt, expect=1)

    assert failed(checks) == {"workflows", "verdict_store", "review", "materials", "restore"}
    assert "before-o-1.zip" in checks["restore"]["remedy"]
    assert "ops restore" in checks["verdict_store"]["remedy"]
    assert checks["review"]["remedy"] == "Upgrade hardbank."
    assert "delete" in checks["workflows"]["remedy"]
    for path in home.glob("workflows.db*"):
        path.unlink()
    hardbank(*run)
    assert len(agent.requests) == 4


def test_postgresql_that_is_absent_or_lacks_the_database(hardbank, postgres_url):
    for url, remedy in {
        f"postgresql://ada:hunter2@127.0.0.1:{free_ports()}/x": "Start the server",
        postgres_url.replace("@", ":hunter2@") + "x": "createdb",
    }.items():
        hardbank.env["HARDBANK_DATABASE_URL"] = url

        assert remedy in doctor(hardbank, expect=1)["PostgreSQL"]["remedy"]


@pytest.mark.slow
def test_models_are_checked_for_free_unless_a_call_is_asked_for(hardbank, agent):
    absent = f"http://127.0.0.1:{free_ports()}"
    with ModelServer() as model:
        model.key, model.models = "sk-right", ["scripted"]
        served = {"spec": "openai:scripted", "base_url": model.url}
        profiles = {
            "good": served,
            "misspelt": served | {"spec": "openai:scrpted"},
            "locked": served | {"api_key_env": "OPENAI_OTHER_KEY"},
            "down": served | {"base_url": absent},
            "agent": {"spec": agent.url},
            "keyless": {"spec": agent.url, "api_key_env": "UNSET_KEY"},
        }
        banks.write(hardbank.folder / "hardbank.yaml", {"hardbank": {"profiles": profiles}})
        hardbank.env |= {"OPENAI_API_KEY": "sk-right", "OPENAI_OTHER_KEY": "hunter2"}
        broken = {"profile locked", "profile down", "profile keyless"}

        checks = doctor(hardbank, "--model", absent, expect=1)

        assert failed(checks) == broken | {"model 1"}
        assert checks["profile misspelt"]["remedy"] == 'Did you mean "scripted"?'
        assert not (model.requests or model.preflights or agent.requests)

        assert failed(doctor(hardbank, "--call-models", expect=1)) == broken | {"profile misspelt"}
        assert sorted(request.model for request in model.preflights) == ["scripted", "scrpted"]


@pytest.mark.slow
def test_a_server_is_asked_with_a_token_or_through_its_home(hardbank):
    others = [service for service in SERVICES if service != "materials"]
    server = hardbank.serve(*others, f"--peer=materials=127.0.0.1:{free_ports()}")
    secrets = make_tokens(server.address)

    assert failed(doctor(hardbank, "--server", server.address, expect=1)) == {"token"}
    checks = doctor(hardbank, expect=1)
    assert (failed(checks), server.address in checks["server"]["detail"]) == ({"materials"}, True)
    assert "hardbank serve materials" in checks["materials"]["remedy"]
    hardbank.env["HARDBANK_TOKEN"] = secrets["operator"]
    refused = doctor(hardbank, "--server", server.address, "--model", f"http://{server.address}", expect=1)
    assert "--role admin" in refused["token"]["remedy"]
    server.kill()
    assert "hardbank serve" in doctor(hardbank, "--server", server.address, expect=1)["server"]["remedy"]


@pytest.mark.parametrize(("free", "status"), [(10**6, "failed"), (5 * 10**8, "warning"), (10**10, "ok")])
def test_a_disk_that_is_filling_up(tmp_path, monkeypatch, free, status):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))

    assert STATUSES[of_folder("home", tmp_path / "not" / "yet", "--home").status] == status
