"""The allow-list, the back-off and a campaign's events. Nothing here is sent anywhere."""

import pytest

from hardbank.services.orchestrator.campaign import lifecycle
from hardbank.services.webhooks import campaign_events
from hardbank.services.webhooks.destinations import AllowList
from hardbank.services.webhooks.messages import wait_before_retry
from hardbank.shared.errors import HardbankError, InvalidInputError, NotAllowedError
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.event_pb2 import EVENT_TYPE_CAMPAIGN_FAILED

ALLOWED = AllowList(["https://hooks.example/team/", "https://*.ours.example", "http://[::1]:9000"])


@pytest.mark.parametrize(
    "url",
    [
        "https://hooks.example/team",
        "https://HOOKS.example:443/team/a?sig=b%2Fc",
        "https://a.b.ours.example/x",
        "http://[::1]:9000/",
    ],
)
def test_an_address_below_an_entry_is_allowed(url):
    assert url.lower().startswith(ALLOWED.check(url).origin)


@pytest.mark.parametrize(
    "url",
    [
        "http://hooks.example/team",
        "https://hooks.example:8443/team",
        "https://hooks.example/teammate",
        "https://hooks.example.other.example/team",
        "https://notours.example/",
        "https://ours.example/",
        "https://*.ours.example/",
        "http://[::1]:9001/",
    ],
)
def test_a_lookalike_is_not(url):
    with pytest.raises(NotAllowedError):
        ALLOWED.check(url)


@pytest.mark.parametrize(
    "url",
    [
        "https://hooks.example/team/../admin",
        "https://hooks.example/team/%2e%2e%2fadmin",
        "https://hooks.example@other.example/team",
        "https://other.example\\.ours.example/",
        "https://other.example#.ours.example/",
        "https://hooks.example/team\r\nHost: other.example",
        "https://hooks.example:port/team",
        "ftp://hooks.example:443/team",
        "https://hooks.example/team/" + "x" * 2048,
        "",
    ],
)
def test_an_address_that_can_be_read_two_ways_is_refused(url):
    with pytest.raises(InvalidInputError):
        ALLOWED.check(url)


def test_an_empty_list_allows_nothing_and_a_bad_entry_is_named():
    with pytest.raises(NotAllowedError):
        AllowList([]).check("https://hooks.example/")
    with pytest.raises(InvalidInputError, match="entry 2 of webhook_allow"):
        AllowList(["https://hooks.example", "hooks.example"])


def test_waits_grow_fourfold_and_a_receiver_can_lengthen_them_within_a_bound():
    assert [wait_before_retry(made, 500, 5, None) for made in range(1, 7)] == [5, 20, 80, 320, 1280, None]
    assert [wait_before_retry(1, 429, 5, asked) for asked in (1, 60, 1e9, None)] == [5, 60, 3600, 5]


def test_a_failure_is_told_once_and_without_its_message():
    before, after = Campaign(campaign_id="c"), Campaign(campaign_id="c")
    lifecycle.start(before), lifecycle.start(after)

    lifecycle.on_failure(after, HardbankError("the key was B"))

    [notice] = campaign_events.between(before, after)
    assert (notice.event_type, notice.data["stage"]) == (EVENT_TYPE_CAMPAIGN_FAILED, "check")
    assert "key was" not in str(notice.data)
    assert not list(campaign_events.between(after, after))
