"""Detects edits to plugin code, so that one sweep never mixes the results of two versions."""

import ast
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from survsweep.core.errors import InputError
from survsweep.core.model_spec import ModelSpec
from survsweep.core.registry import get_plugins_directory
from survsweep.store.records import PluginHashRecord
from survsweep.store.sweeps import Sweep


def record_plugin_hashes(sweep: Sweep) -> None:
    """Store the hash of each plugin file that the sweep's models import."""
    directory, recorded = get_plugins_directory(sweep.spec.plugins), _read_recorded_hashes(sweep)
    hashes = {
        model.name: recorded.get(model.name, {}) | _hash_plugin_files(model, directory) for model in sweep.spec.models
    }
    if any(hashes.values()):
        PluginHashRecord(digests=hashes).write(sweep.plugin_hashes_file)


def find_plugin_changes(sweep: Sweep, plugins: str | None) -> Iterator[str]:
    """Yield a description of each file in the `plugins` directory that differs from its stored hash.

    A model with no trial or result may change, so that a bug found by its first run can be fixed.
    """
    if not (recorded := _read_recorded_hashes(sweep)):
        return
    directory = get_plugins_directory(plugins or sweep.spec.plugins)
    started_models = {
        job.model
        for job in sweep.jobs
        if job.result_file.exists() or ((progress := job.read_progress()) and progress.trials)
    }
    for model in sweep.spec.models:
        if model.name in started_models and (model_hashes := recorded.get(model.name)):
            for file, _ in sorted(_hash_plugin_files(model, directory).items() - model_hashes.items()):
                yield f"the code of {model.name} changed, in {file}"


def _read_recorded_hashes(sweep: Sweep) -> dict[str, dict[str, str]]:
    record = PluginHashRecord.read_if_exists(sweep.plugin_hashes_file)
    return record.digests if record else {}


def _hash_plugin_files(model: ModelSpec, directory: Path | None) -> dict[str, str]:
    """Return the SHA-256 of the model's step modules and their imports by relative path, ignoring formatting."""
    digests: dict[str, str] = {}
    names = [step.step.split(".") for step in model.steps.values() if "." in step.step]
    while directory and names:
        if not (name := names.pop()):
            continue
        names.append(name[:-1])  # the module or package that contains it
        for file in (f"{'/'.join(name)}.py", f"{'/'.join(name)}/__init__.py"):
            if file not in digests and (directory / file).is_file():
                tree = _parse_module(directory / file)
                digests[file] = sha256(ast.unparse(tree).encode()).hexdigest()
                names += _list_imports(tree, file.split("/"))
    return digests


def _parse_module(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{file} can't be imported: {error.msg}, in line {error.lineno}.") from error


def _list_imports(tree: ast.Module, path_parts: list[str]) -> Iterator[list[str]]:
    """Yield the parts of each dotted name that the module imports. modulefinder fails on namespace packages."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = path_parts[: -node.level] + (node.module.split(".") if node.module else [])
            yield from ([*source, alias.name] for alias in node.names)
