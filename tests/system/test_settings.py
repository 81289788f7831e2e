"""Settings from YAML and from KEY=VALUE text."""

import pytest

from ordrec_cli.cli.options import parse_assignments
from ordrec_cli.errors import OrdrecError
from ordrec_cli.experiment.config import load_experiment
from ordrec_cli.models import resolve_settings
from ordrec_cli.system.settings import merged
from ordrec_cli.system.yaml_files import MAX_YAML_BYTES, parse_yaml, read_yaml

ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(9)
)


def settings_of(*assignments):
    return resolve_settings(parse_assignments(assignments))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("factor=3", "unknown key factor .the keys are .*factors"),
        ("gaps.speed=1", "unknown key gaps.speed"),
        ("momentum=0.5", "unknown key momentum"),
        ("model=knn", "no model 'knn'"),
        ("factors=-1", "factors is '-1', but it should be greater"),
        ("gaps.rate=.nan", "gaps.rate is 'nan'"),
        ("factors", "takes KEY=VALUE"),
    ],
)
def test_mistakes_are_named(assignment, message):
    with pytest.raises(OrdrecError, match=message):
        settings_of(assignment)


def test_an_exponent_that_yaml_reads_as_text_is_a_number():
    assert resolve_settings(parse_yaml("gaps: {rate: 1e-3}", "config")).gaps.rate == 0.001
    assert settings_of("gaps.rate=2e-3").gaps.rate == 0.002


def test_a_nested_override_keeps_the_other_defaults():
    wanted = settings_of().model_dump()
    wanted["gaps"]["rate"] = 0.5
    assert settings_of("gaps.rate=0.5").model_dump() == wanted


def test_later_layers_win_and_change_no_earlier_one():
    config = {"gaps": {"rate": 1, "penalty": 2}, "seed": 3}
    flags = parse_assignments(["gaps.rate=4", "gaps.rate=5"])
    assert merged(config, flags) == {"gaps": {"rate": 5, "penalty": 2}, "seed": 3}
    assert config["gaps"]["rate"] == 1


def test_a_merge_key_may_be_overridden():
    text = "a: &a {rate: 1, penalty: 2}\nb: &b {<<: *a, rate: 3}\nc: {<<: *b}"
    assert parse_yaml(text, "config")["c"] == {"rate": 3, "penalty": 2}


BAD_CONFIGS = {
    "seed is set twice": b"seed: 1\nseed: 2",
    "rate is set twice": b"gaps: {rate: 1, rate: 2}",
    "expands to more than": ALIAS_BOMB.encode(),
    "too large": b"#" * (MAX_YAML_BYTES + 1),
    "key: value": b"- a list",
    "not valid YAML": b"gaps: {rate",
    "not UTF-8": b"name: caf\xe9 noir",
}


@pytest.mark.parametrize("message", BAD_CONFIGS)
def test_bad_configs_are_refused(message, tmp_path):
    (tmp_path / "config.yaml").write_bytes(BAD_CONFIGS[message])
    with pytest.raises(OrdrecError, match=f"config.yaml.*{message}"):
        read_yaml(tmp_path / "config.yaml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("decay:\xa00.9\nseed: 1\n", "non-breaking space"),
        ("gaps:\n\trate: 1\n", "a tab"),
        ("```yaml\nseed: 1\n```\n", "Markdown fence"),
    ],
)
def test_pasted_yaml_has_its_fault_named(ordrec, data_file, text, cause):
    (config := data_file.with_name("pasted.yaml")).write_text(text, encoding="utf-8")
    assert cause in ordrec.error("train", data_file, "--config", config)


@pytest.mark.parametrize("words", ["no, yes", "Off, On", "NO, maybe, YES", "false, true"])
def test_levels_stay_the_users_words(tmp_path, words):
    levels = tuple(words.split(", "))
    (path := tmp_path / "mine.yaml").write_text(f"data: {{levels: [{words}]}}\nmetrics: [hit@1]")
    for assignments in ([], [f"data.levels=[{words}]"]):
        overrides = parse_assignments([*assignments, f"liked={levels[-1]}"])
        experiment = load_experiment(path, overrides)
        assert experiment.data.levels == levels
        assert experiment.liked.lower() == levels[-1].lower()


@pytest.mark.parametrize(("on", "off"), [("true", "false"), ("yes", "no"), ("On", "OFF")])
def test_a_switch_takes_any_of_the_usual_words(on, off):
    assert settings_of(f"scale_to_data={on}").scale_to_data is True
    assert settings_of(f"scale_to_data={off}").scale_to_data is False
