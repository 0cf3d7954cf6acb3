import re

import pytest

from survsweep.config.compose import compose_sweep
from survsweep.config.grammar import format_value, parse_value
from survsweep.config.overrides import parse_overrides
from survsweep.core.errors import InputError


def compose_spec(*overrides):
    return compose_sweep(None, parse_overrides(["model=clinical_cox", *overrides]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sort(range(16,65,20),reverse=true)", [56, 36, 16]),
        ("sort(range(10,0,-4))", [2, 6, 10]),
        ("range(0.1,0.4,0.1)", [0.1, 0.2, 0.3]),
        ("range(0,10,3.3)", [0.0, 3.3, 6.6, 9.9]),
        ("range(start=1,stop=3)", [1, 2]),
        ("float(range(2))", [0.0, 1.0]),
        ("int(range(1.5,4.9))", [1, 2, 3]),
        ("sort(3,1,2)", [1, 2, 3]),
        ("str(choice(1,2))", ["1", "2"]),
        ("choice('range(3)',b)", ["range(3)", "b"]),
        ("choice([a],['a','b c'],{x:'y'})", [["a"], ["a", "b c"], {"x": "y"}]),
        ("int(interval(1,5))", {"low": 1, "high": 5, "integer": True}),
        ("tag(log,interval(1,5))", {"low": 1.0, "high": 5.0, "log": True}),
        ("int('7')", 7),
    ],
)
def test_a_sweep_has_the_documented_values(text, expected):
    assert repr(parse_value("key", text)) == repr(expected)


def test_shuffle_is_a_repeatable_permutation():
    values = parse_value("key", "shuffle(range(9))")
    assert sorted(values) == list(range(9)) != values == parse_value("key", "shuffle(range(9))")


@pytest.mark.parametrize(
    ("override", "function"),
    [
        ("model.cox.penalty=range(1e12)", "range(1e12) must have"),
        ("model.cox.penalty=range(1,5,0)", "must have between"),
        ("model.cox.penalty=tag(log,choice(1,2))", "tag()"),
        ("model.cox.penalty=glob(*)", "glob()"),
        ("model.keep.kinds=shuffle([a,b])", "shuffle()"),
        ("model=glob(x*)", "glob()"),
        ("seed=interval(0,1)", "interval()"),
        ("dataset.signal=interval(0,1)", "interval()"),
        ("dataset.path=choice(a,b)", "choice()"),
    ],
)
def test_an_unsupported_sweep_is_rejected_by_name(override, function):
    with pytest.raises(InputError, match=re.escape(function)):
        compose_spec(override)


def test_glob_selects_builtin_and_plugin_models(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/my_cox.yaml").write_text("defaults: [ridge_cox, _self_]\nridge: {curves: true}\n")
    spec = compose_spec("model=glob([clinical*,my*,cvae*],exclude=cvae*)", f"plugins={tmp_path}")
    assert [model.name for model in spec.models] == ["clinical_cox", "my_cox"]
    assert spec.get_model("my_cox").steps["ridge"].params["curves"] is True


def test_a_formatted_value_parses_to_itself():
    value = {"text": ["it's", 'a\\"b\\', "é,=[", "007", "null", ""], "other": [None, True, 1e-9, -3]}
    assert parse_value("key", format_value(value)) == value


def test_scheduler_settings_are_literal_text():
    options = {"mail-type": "END,FAIL", "exclude": "n[01-04]", "time-min": "01:30:00", "constraint": "[a&b|c]"}
    overrides = [f"launcher.options.{key}={value}" for key, value in (options | {"exclusive": "true"}).items()]
    launcher = compose_spec(
        "launcher=slurm", "launcher.partition=cpu,long", "launcher.account=2024_001", *overrides
    ).launcher
    assert (launcher.partition, launcher.account) == ("cpu,long", "2024_001")
    assert launcher.options == options | {"exclusive": True}
