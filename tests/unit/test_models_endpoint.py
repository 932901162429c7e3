import asyncio
import json
import time
from email.utils import formatdate

import pydantic
import pytest

from hardbank.shared.config.settings import Config, Section
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.models.address import locate
from hardbank.shared.models.endpoint import EndpointSettings
from hardbank.shared.models.errors import ModelHaltedError
from hardbank.shared.models.openai.dialect import Dialect
from hardbank.shared.models.openai.failures import classify
from hardbank.shared.models.throttle import Throttle

URL = "http://localhost/v1"


def located(settings):
    return locate("openai", "https://api.openai.com/v1", settings)


def identity(settings):
    return settings.identity(located(settings).base_url)


def test_the_identity_follows_what_can_change_an_answer(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{URL}/")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    plain = identity(EndpointSettings())
    same = EndpointSettings(base_url=URL, temperature=0, api_key_env="OTHER", max_wait_seconds=5)
    assert json.dumps(identity(same)) == json.dumps(plain)
    assert "sk-secret" not in json.dumps(plain) + repr(located(EndpointSettings()))
    for change in ({"base_url": f"{URL}2"}, {"temperature": None}, {"max_output_tokens": 9}, {"extra_body": {"a": 1}}):
        assert identity(EndpointSettings(**change)) != plain


def test_no_temperature_survives_a_config_that_drops_nulls():
    class Profile(Section, EndpointSettings):
        pass

    assert Profile.model_validate(Profile(temperature="default").model_dump()).temperature is None


@pytest.mark.parametrize(
    "wrong",
    [
        {"temperature": -1},
        {"temperature": True},
        {"max_output_tokens": 0},
        {"extra_body": {"stream": True}},
        {"headers_env": {"api-key": "sk-1"}},
        {"headers_env": {"a b": "KEY"}},
        {"reasoning_effort": "low", "extra_body": {"reasoning_effort": "high"}},
    ],
)
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(pydantic.ValidationError, match=next(iter(wrong))):
        EndpointSettings(**wrong)


@pytest.mark.parametrize(
    "url",
    [
        *("localhost:8000", "ftp://localhost", "http://", "http://localhost:port", "http://local host", "http://a..b"),
        *("http://me:hunter2@localhost", f"{URL}?key=hunter2"),
    ],
)
def test_a_bad_address_is_refused_and_not_repeated(url):
    with pytest.raises(InvalidInputError, match="base_url") as refused:
        located(EndpointSettings(base_url=url))
    assert "hunter2" not in str(refused.value)


def test_a_key_cannot_break_out_of_its_header(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-one\ntwo")
    with pytest.raises(ModelHaltedError, match="OPENAI_API_KEY"):
        located(EndpointSettings(base_url=URL))


@pytest.mark.parametrize(("host", "field"), [("api.openai.com", "max_completion_tokens"), ("ollama", "max_tokens")])
def test_the_first_token_field_is_one_that_cannot_be_ignored(host, field):
    assert Dialect.first(EndpointSettings(base_url=URL), host).token_field == field


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after-ms": "250", "retry-after": "9"}, 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:30 GMT", "date": "Wed, 21 Oct 2015 07:28:00 GMT"}, 30),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:30 GMT"}, 0),
        *(({"retry-after": nonsense}, None) for nonsense in ("soon", "-1", "nan", "inf", "")),
    ],
)
def test_retry_after_is_read_in_all_its_forms(headers, seconds):
    assert classify(429, headers, b"", []).retry_after == seconds


def test_a_date_without_the_servers_clock_is_read_by_ours():
    assert 3000 < classify(429, {"retry-after": formatdate(time.time() + 3600)}, b"", []).retry_after <= 3600


@pytest.mark.parametrize("as_its_turn_comes", [False, True])
async def test_a_cancelled_call_passes_its_turn_on(as_its_turn_comes):
    throttle = Throttle()
    assert await throttle.enter(time.monotonic(), 30)
    throttle.throttled(0)
    cancelled, second, third = (asyncio.create_task(throttle.enter(time.monotonic(), 30)) for _ in range(3))
    await asyncio.sleep(0)
    if as_its_turn_comes:
        throttle.leave()
    cancelled.cancel()
    await asyncio.wait([cancelled])
    if not as_its_turn_comes:
        throttle.leave()
    assert await second and cancelled.cancelled() and not third.done()
    throttle.leave()
    assert await third


def test_a_temperature_that_was_never_set_stays_so_through_the_config(tmp_path):
    (path := tmp_path / "config.yaml").write_text("hardbank: {profiles: {unset: {}, zero: {temperature: 0}}}")
    profiles = Config.load(path, {}, print).hardbank.profiles
    named = {name: profile.named(name, "") for name, profile in profiles.items()}
    assert {name: profile.temperature_is_set for name, profile in named.items()} == {"unset": False, "zero": True}


def test_headers_are_secrets_and_no_part_of_the_identity(monkeypatch):
    monkeypatch.setenv("GATEWAY", "Token hunter2hunter2")
    monkeypatch.setenv("REGION", "us")
    settings = EndpointSettings(base_url=URL, headers_env={"X-Gateway": "GATEWAY", "X-Region": "REGION"})
    assert identity(settings) == identity(EndpointSettings(base_url=URL))
    assert "hunter2" not in repr(located(settings))
    assert located(settings).quoted("refused hunter2hunter2 in us") == "refused [key] in [key]"
    monkeypatch.delenv("GATEWAY")
    with pytest.raises(ModelHaltedError, match="X-Gateway is not set"):
        located(settings)
