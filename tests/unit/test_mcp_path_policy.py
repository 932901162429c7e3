"""What the MCP tools may name."""

import pytest

from hardbank.clients.mcp.path_policy import PathPolicy
from hardbank.shared.config.settings import HardbankSection, Profile
from hardbank.shared.errors import NotAllowedError


@pytest.fixture
def root(tmp_path):
    for name in ("private.json", "open/bank.json", "open/.env", "open/state/x.db", "open/clips/.hidden/x"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    root = tmp_path / "open"
    (root / "clips/again").symlink_to(root / "clips")
    (root / "link.json").symlink_to(tmp_path / "private.json")
    (root / "leaky/deep").mkdir(parents=True)
    (root / "leaky/deep/v1.json").symlink_to(tmp_path / "private.json")
    return root


@pytest.fixture
def reach(root):
    return PathPolicy([root], HardbankSection(home=root / "state", profiles={"openai:ours": Profile()}))


def test_files_and_folders_below_a_root_can_be_named(reach, root):
    assert reach.path("bank.json") == reach.path(str(root / "bank.json")) == root / "bank.json"
    assert reach.path("clips") == root / "clips"


@pytest.mark.parametrize("path", ["../private.json", "../absent.json", "link.json", "leaky", ".env", "state/x.db"])
def test_nothing_outside_hidden_or_in_the_home_can(reach, path):
    for name, given in (
        (reach.path, path),
        (reach.model, f"recorded:{path}"),
        (reach.models, ["local", f"leaderboard:{path}"]),
    ):
        with pytest.raises(NotAllowedError, match="hidden or outside"):
            name(given)


def test_a_model_is_named_and_never_described(reach):
    assert [reach.model(name) for name in (None, "local", "openai:ours")] == [None, "local", "openai:ours"]
    for inline in ("openai:other", "http://agent.example/"):
        with pytest.raises(NotAllowedError):
            reach.model(inline)


def test_the_users_whole_home_is_never_the_default_root(root, monkeypatch):
    monkeypatch.chdir(root)
    assert PathPolicy([], HardbankSection()).path("bank.json") == root / "bank.json"
    monkeypatch.setenv("HOME", str(root))

    with pytest.raises(NotAllowedError, match="--root"):
        PathPolicy([], HardbankSection()).path("bank.json")
