import json
import shutil
import sys
from hashlib import sha256

import numpy as np
import pytest
import safetensors.torch
from model_helpers import NEW, build_frames, get_shared_job

from survsweep import InputError, load_model
from survsweep.store.steps import deserialize_value, serialize_value

FILES = ["model.json", "weights.safetensors"]


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(get_shared_job("ensemble").model_directory, tmp_path / "model")


def edit_description(directory, change):
    content = json.loads((directory / "model.json").read_text())
    change(content)
    (directory / "model.json").write_text(json.dumps(content))


def update_checksums(directory):
    lines = [f"{sha256((directory / name).read_bytes()).hexdigest()}  {name}\n" for name in FILES]
    (directory / "checksums.sha256").write_text("".join(lines))


def assert_rejected(directory, message):
    with pytest.raises(InputError, match=message):
        load_model(directory).predict(build_frames(NEW))


@pytest.mark.parametrize("name", [*FILES, "checksums.sha256"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b.replace(b"1", b"2", 9)[::-1]]
)
def test_a_damaged_file_is_refused(directory, name, damage):
    (directory / name).write_bytes(damage((directory / name).read_bytes()))
    assert_rejected(directory, "damaged")


def test_an_edit_that_is_still_valid_is_refused(directory):
    edit_description(directory, lambda content: content["blocks"]["expression"]["features"].reverse())
    assert_rejected(directory, "model.json is damaged .*checksum")


def test_a_newer_format_and_a_missing_file_have_distinct_errors(directory):
    (directory / "weights.safetensors").unlink()
    assert_rejected(directory, "Cannot load the model directory.*weights.safetensors")
    edit_description(directory, lambda content: content.update(format_version=99, unheard_of=1))
    assert_rejected(directory, "newer survsweep")


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content["blocks"]["expression"]["features"].pop(),
        lambda content: content["steps"].pop("components"),
        lambda content: content["steps"].pop("baseline"),
        lambda content: content["steps"]["blend"]["fields"].pop("weights"),
        lambda content: content["steps"]["blend"]["fields"].update(weights={"tensor": "0"}),
        lambda content: content["steps"].update(blend=3),
        lambda content: content.update(training_statistics=None),
    ],
)
def test_inconsistent_fields_are_rejected_despite_valid_checksums(directory, change):
    edit_description(directory, change)
    update_checksums(directory)
    assert_rejected(directory, "damaged")


def test_other_weights_are_refused_despite_valid_checksums(directory):
    tensors = safetensors.torch.load_file(directory / "weights.safetensors")
    scaled = {key: tensor * 2 if tensor.is_floating_point() else tensor.clone() for key, tensor in tensors.items()}
    (directory / "weights.safetensors").write_bytes(safetensors.torch.save(scaled))
    update_checksums(directory)
    assert_rejected(directory, "no longer gives the risks")


@pytest.mark.parametrize("name", ["pathlib.Path", "unloaded.Thing"])
def test_a_file_can_name_nothing_but_a_known_step(directory, name, monkeypatch):
    (directory / "unloaded.py").write_text("class Thing: ...")
    monkeypatch.syspath_prepend(directory)
    edit_description(directory, lambda content: content["steps"]["blend"].update(step=name))
    update_checksums(directory)
    assert_rejected(directory, "There is no step")
    assert "unloaded" not in sys.modules


def test_arrays_keep_their_type_and_other_objects_are_refused():
    for array in (np.zeros((0, 3), np.float32), np.array([["a", "bc"]]), np.array([True])):
        np.testing.assert_array_equal(
            deserialize_value(json.loads(json.dumps(serialize_value(array, {}))), {}), array, strict=True
        )
    for value in (object(), {1: 2}):
        with pytest.raises(InputError, match="can't be saved"):
            serialize_value([value], {})
