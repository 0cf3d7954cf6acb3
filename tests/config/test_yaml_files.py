import pytest

from survsweep.config.overrides import parse_overrides
from survsweep.config.yaml_files import read_yaml
from survsweep.core.errors import InputError

ALIAS_PYRAMID = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 12))
ALIAS_CHAIN = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 200))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: " + "[" * 150 + "]" * 150, "20 levels"),
        ("".join(f"{' ' * depth}key:\n" for depth in range(150)), "line 21: .* 20 levels"),
        ("model: &model {risk: *model}", r"alias \*model is inside its own anchor"),
        (ALIAS_PYRAMID, "50,000 nodes"),
        (ALIAS_CHAIN, "20 levels"),
        ("name: " + "x" * 1_000_000, "1,000,000 bytes"),
    ],
    ids=["brackets", "indentation", "recursion", "pyramid", "chain", "size"],
)
def test_a_file_past_a_limit_is_refused(text, message, tmp_path):
    (path := tmp_path / "recipe.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_yaml(path)


def test_aliases_and_merges_within_the_limits_are_expanded(tmp_path):
    (path := tmp_path / "recipe.yaml").write_text("a: &a {rate: 1e-3, sizes: [1, 2]}\nb: {<<: *a, rate: 2}\n")
    assert read_yaml(path) == {"a": {"rate": 0.001, "sizes": [1, 2]}, "b": {"rate": 2, "sizes": [1, 2]}}


def test_a_deeply_nested_override_is_refused():
    with pytest.raises(InputError, match="20 levels"):
        parse_overrides(["seed=" + "[" * 150 + "]" * 150])
