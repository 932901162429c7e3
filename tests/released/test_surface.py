"""Programs and scripts that were written for a release keep working."""

import hashlib

import pytest

from tests.released.compatibility import HERE, RELEASES, breaks, pinned
from tests.released.pin import CHECKSUMS, PARTS, released_files

# Wrong results that were corrected, by how their names start.
CORRECTED = {
    # An attempt is known by the lines that search found for the checker, which was shown too little.
    ("0.1.0", "identities"): ("strict evidence attempts",),
    # Fields of the stages' spans, which are not the question's own.
    ("0.1.0", "documents"): (
        *(f"explain:.decisions[].input.{name} " for name in ("bank_id", "run", "solver", "writer")),
        *(f"explain:.decisions[].output.{name}" for name in ("bank_id ", "gated ", "verdicts")),
    ),
}


@pytest.mark.parametrize(
    "part", [pytest.param(each, marks=[pytest.mark.slow] * (each == "documents")) for each in PARTS]
)
def test_nothing_that_was_released_is_removed_or_changed(part):
    today = dict(PARTS[part]())

    found = [(release, each) for release in RELEASES for each in breaks(pinned(release, part), today)]
    assert [(release, each) for release, each in found if not each.startswith(CORRECTED.get((release, part), ()))] == []


@pytest.mark.parametrize("release", RELEASES)
def test_every_command_with_json_has_its_fields_pinned(release):
    commands = {name[len("hardbank ") : -len(" --json")] for name in pinned(release, "commands") if "--json" in name}

    assert commands and commands <= {name.partition(":")[0] for name in pinned(release, "documents")}


def test_no_file_of_a_release_has_changed_or_gone():
    recorded = {name: checksum for checksum, name in map(str.split, CHECKSUMS.read_text().splitlines())}

    found = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in released_files().items()}
    assert found == recorded
    assert all((HERE / release / "protos.binpb").is_file() for release in RELEASES)


OLD = {"f": {}, "f a": {"position": 0, "default": 1, "includes": ["x"], "choices": [1, 2], "maximum": 5}}


def changed(**facts):
    return OLD | {"f a": OLD["f a"] | facts}


@pytest.mark.parametrize(
    "new",
    [
        {"f": {}},
        OLD | {"f b": {"required": True}},
        changed(required=True),
        changed(position=1),
        changed(default=None),
        changed(includes=["y"]),
        changed(choices=[1]),
        changed(maximum=4),
        changed(minimum=0),
    ],
)
def test_a_removal_a_change_or_a_new_demand_is_a_break(new):
    assert len(breaks(OLD, new)) == 1


def test_a_model_may_change_only_with_a_fingerprint_that_knows_the_old_one():
    old, sent = {"model": {"value": 1}, "sent": {"value": "a"}}, {"sent": {"value": "b", "by": ["model"]}}

    assert breaks(old, sent | {"model": {"value": 2, "replaces": [1]}}) == []
    assert len(breaks(old, sent | {"model": {"value": 2, "replaces": []}})) == 2
    assert len(breaks(old, sent | {"model": {"value": 1, "replaces": [1]}})) == 1


def test_an_addition_is_no_break():
    wider = changed(includes=["x", "y"], choices=[1, 2, 3], maximum=6, keyword=True)

    assert breaks(OLD, wider | {"f b": {"default": 0}, "g": {}, "g a": {"required": True}}) == []
