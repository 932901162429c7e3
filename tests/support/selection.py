"""Which tests run where. `make test` leaves out those marked `extended`, and only this module applies that mark."""

import os
from pathlib import Path

import pytest

_TESTS = Path(__file__).resolve().parents[1]
_EXTENDED_FILES = ("chaos", "e2e/test_console_in_chromium.py", "e2e/test_deploy.py", "e2e/test_languages.py")
_EXTENDED_FILES += ("e2e/test_replicas.py", "e2e/test_durable_jobs.py", "contract/test_model_client_llama.py")
_EXTENDED_FILES += ("e2e/test_github_actions.py",)
# These test what the services store, and how they find it again. The others store the same in the same way.
_ON_BOTH_DATABASES = ("bank_changes", "batch_store", "campaigns", "database", "images", "lineage", "materials")
_ON_BOTH_DATABASES += (
    "materials_media",
    "ops",
    "period_gate",
    "predictions",
    "review",
    "slots",
    "calibration",
    "reuse",
)


def pytest_addoption(parser):
    parser.addoption("--postgresql", action="store_true", help="Run the tests of what is stored on both databases.")


def pytest_generate_tests(metafunc):
    on_either = "database" in metafunc.fixturenames and "postgres" not in metafunc.fixturenames
    is_of_a_store = metafunc.definition.path.stem.removeprefix("test_") in _ON_BOTH_DATABASES
    if on_either and is_of_a_store and metafunc.config.getoption("postgresql"):
        marks = [pytest.mark.extended, pytest.mark.second_database]
        metafunc.parametrize("database", ["sqlite", pytest.param("postgresql", marks=marks)])


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    paths = [_TESTS / name for name in _EXTENDED_FILES]
    if missing := [str(path) for path in paths if not path.exists()]:
        raise pytest.UsageError(f"{__file__} lists files that do not exist: {', '.join(missing)}")
    for item in items:
        in_a_listed_file = any(map(item.path.is_relative_to, paths))
        if in_a_listed_file or item.get_closest_marker("slow") or "postgres" in item.fixturenames:
            item.add_marker(pytest.mark.extended)
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))  # The longest go first, or all wait for them.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


def _fail_a_skip_in_ci(report):
    """In CI everything that a test needs is installed, so a skip hides a fault."""
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report
