"""What calls cost, at a profile's prices and at the listed ones."""

import re

import pytest

from hardbank.shared.calls.spending import priced, times, total
from hardbank.shared.config.settings import Profile
from hardbank.v1.model_pb2 import Spend

MILLION = 1_000_000
OWN = {"input_price": 2, "output_price": 10}


@pytest.mark.parametrize(
    ("prices", "read", "written", "batch", "cost"),
    [
        (OWN, 0, 0, False, 30),
        (OWN, 4, 0, False, 30),
        (OWN | {"cached_input_price": 0.5}, 4, 0, False, 24),
        (OWN, 0, 4, False, 32),
        (OWN | {"cached_input_price": 0, "cache_write_price": 4}, 5, 5, False, 30),
        (OWN, 0, 0, True, 15),
        (OWN | {"batch_price_factor": 0.8}, 0, 0, True, 24),
        (OWN | {"cached_input_price": 0}, 50, 50, False, 10),  # A server that counts more cached tokens than tokens.
        ({}, 4, 4, False, 0),
    ],
)
def test_a_profile_prices_cache_reads_cache_writes_and_batches(prices, read, written, batch, cost):
    spend = priced(Profile(**prices), 1, 10 * MILLION, MILLION, read * MILLION, written * MILLION, batch=batch)
    assert spend.cost == pytest.approx(cost)


@pytest.mark.parametrize(
    ("spec", "url", "listed"),
    [
        ("openai:gpt-4o-2024-08-06", "https://api.openai.com/v1", True),
        ("openai:deepseek-chat", "https://api.deepseek.com", True),
        ("anthropic:claude-sonnet-4-5", "http://gateway.example", True),
        ("gemini:gemini-2.5-pro", "http://gateway.example", True),
        ("openai:gpt-4o", "http://127.0.0.1:8000/v1", False),
        ("openai:gpt-4o", "https://models.example/v1", False),
        ("openai:no-such-model", "https://api.openai.com/v1", False),
        ("openai:tts-1", "https://api.openai.com/v1", False),  # It is not billed by the token.
    ],
)
def test_only_a_vendors_own_model_gets_its_list_price(spec, url, listed):
    profile = Profile(spec=spec).served_at(url)
    assert (profile.listing is not None, priced(profile, 1, 1000, 100).cost > 0) == (listed, listed)


def test_list_prices_have_a_date_and_give_way_to_the_profiles_own():
    url, spec = "https://api.openai.com/v1", "openai:gpt-4o-2024-08-06"
    listed = Profile(spec=spec).served_at(url)
    assert priced(listed, 2, 2000, 200, 1000).cost == pytest.approx((1000 * 2.5 + 1000 * 1.25 + 200 * 10) / MILLION)
    assert re.search(r"US dollars.* \d{4}-\d\d-\d\d$", listed.listing.source)
    assert priced(Profile(spec=spec, **OWN).served_at(url), 1, MILLION, 0).cost == 2


def test_many_small_calls_are_not_priced_as_one_of_a_long_context():
    profile = Profile(spec="anthropic:claude-sonnet-4-5").served_at("https://api.anthropic.com")
    assert priced(profile, 1000, MILLION, 0).cost == pytest.approx(1000 * priced(profile, 1, 1000, 0).cost)


def test_sums_and_multiples_keep_every_amount():
    one = Spend(calls=1, input_tokens=9, output_tokens=2, cache_read_tokens=3, cache_write_tokens=4, cost=0.25)
    assert total([one, Spend(), one]) == times(one, 2) != one
