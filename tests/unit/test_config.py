import pytest

from hardbank.shared.access.guard import _refuse_inline_models
from hardbank.shared.config.profiles import resolve_profile
from hardbank.shared.config.settings import Config
from hardbank.shared.errors import InvalidInputError, NotAllowedError
from hardbank.v1.model_pb2 import ModelSpec


@pytest.fixture
def load(tmp_path):
    def run(text, environment=None, warnings=None, encoding="utf-8", **flags):
        (tmp_path / "config.yaml").write_text(text, encoding=encoding)
        warn = pytest.fail if warnings is None else warnings.append
        return Config.load(tmp_path / "config.yaml", environment or {}, warn, **flags)

    return run


@pytest.mark.parametrize("text", ["", "adversarial_filter:\n", "training:\n  rate: !env RATE\n  server: 3\n"])
def test_missing_sections_take_the_defaults_and_other_programs_are_left_alone(load, text):
    assert load(text) == Config()


def test_flags_override_the_environment_which_overrides_the_file(load):
    text = "hardbank: {server: file, concurrency: 1, solver: file}"

    ours = load(text, {"HARDBANK_SERVER": "variable", "HARDBANK_CONCURRENCY": "2"}, server="flag").hardbank

    assert (ours.server, ours.concurrency, ours.solver) == ("flag", 2, "file")


def test_a_file_saved_on_windows_reads_the_same(load):
    config = load("adversarial_filter:\r\n  filter_task_types: 动作识别\r\n", encoding="utf-16")

    assert config.adversarial_filter.filter_task_types == ["动作识别"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("adversarial_filter: {filter_task_type: [a]}", 'Did you mean "filter_task_types"'),
        ("hardbank: {profiles: {mine: {spec: local, revison: a}}}", r'profiles.mine: .*Did you mean "revision"'),
        ("adversarial_filter: {adversarial_max_rounds: many}", "adversarial_max_rounds: .*integer"),
        ("adversarial_filter: {adversarial_max_rounds: yes}", "not true or false"),
        ("adversarial_filter: {difficulty_warn_threshold: 85}", "less than or equal to 1"),
        ("adversarial_filter: {filter_task_types: []}", "at least 1 item"),
        ("adversarial_filter: [a]", "should be a map"),
        ("a: 1\nb: [", "line 2: not valid YAML"),
        ("- a", "map of sections"),
    ],
)
def test_a_bad_config_names_its_cause(load, text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        load(text)


@pytest.mark.parametrize("text", ["adversarial_filters: {}", "filter_task_types: [a]"])
def test_a_misplaced_setting_warns(load, text):
    load(text, warnings=(warnings := []))

    assert "is not read" in warnings[0]


def test_ordinary_callers_may_name_a_profile_but_no_address(load):
    named = load("hardbank: {profiles: {mine: {spec: 'http://127.0.0.1:1', revision: 3}}}").hardbank.profiles

    assert resolve_profile(named, ModelSpec(spec="mine"), "solver").revision == "3"
    _refuse_inline_models(ModelSpec(spec="openai:named"), ["openai:named"])
    with pytest.raises(NotAllowedError):
        _refuse_inline_models(ModelSpec(spec="http://127.0.0.1:1"), named)
