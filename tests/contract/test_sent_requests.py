"""Pins today's requests of the models whose code has a newer version than the last release's.

The release's pins let those pass, whatever they are. If one changes, stored replies are to another request: raise the
version of the code that builds it, and then pin it anew. Delete this when the next release is pinned.
"""

import pytest

from hardbank.shared.hashing import digest
from tests.released.identities import identities

SENT = {
    "agent": "3cfa62dd23c7",
    "json_actions": "3985015f0853",
    "manual_skills": "a4181e5d5687",
    "strict": "36d67d2b4c43",
    "writer": "9dc599bea213",
}


@pytest.mark.slow
def test_what_a_model_is_sent_changes_only_with_its_version():
    found = dict(identities())

    assert {name: digest(found[f"sent {name}"]["value"])[:12] for name in SENT} == SENT
