"""Replaces the files of an export, and no others."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from survsweep.api.overwrite_checks import FORCE_OPTION, Manifest, compute_digest, list_files
from survsweep.core.atomic import remove_path, reserve_temporary_path
from survsweep.core.errors import InputError

CONFIG_FILE_NAME, MODEL_DIRECTORY_NAME = "config.yaml", "model"
_PARTS = (CONFIG_FILE_NAME, MODEL_DIRECTORY_NAME)
MODEL_CARD_FILE_NAME, MANIFEST_FILE_NAME = "MODEL_CARD.md", "export.json"
_GENERATED = re.compile(r"\.DS_Store|mlflow_model\..*\.pyc")
"""Created by a file browser, or by loading the model."""

# A format 1 export has no manifest, and checksums for only some of its files.
_UNLISTED_FILES = {MODEL_CARD_FILE_NAME, "checksums.sha256", "MLmodel", "mlflow_model.py"}
_UNLISTED_FILES |= {"conda.yaml", "python_env.yaml", "requirements.txt"}
_UNLISTED_CONFIG = re.compile(
    rb"(?s)format_version: 1\nseed: .*\nsearch:\n  sampler: none\n.*"
    rb"\nevaluation:\n(  [^\n]*\n)*?  splits: 0\n.*\nmodel:\n.*"
)
_COPY_SECONDS = 5


@contextmanager
def replace_export(out: Path, force: bool) -> Iterator[Path]:
    """Yields a directory in which to write the parts. They reach `out` only when complete, and replace all old ones."""
    _check_export(out, force)
    with reserve_temporary_path(out / MODEL_DIRECTORY_NAME) as directory:
        _remove_format_1_temporaries(out)
        directory.mkdir()
        yield directory
        manifest = _check_export(out, force)  # again, since writing takes seconds
        digests = {out / file.relative_to(directory): compute_digest(file) for file in list_files(directory)}
        moves = [(out / part, directory / f"old-{part}") for part in _PARTS]
        moves += [(directory / part, out / part) for part in reversed(_PARTS)]
        with manifest.record_replacement(digests), ExitStack() as rollback:
            for source, target in [move for move in moves if move[0].exists()]:
                source.rename(target)
                rollback.callback(target.rename, source)
            rollback.pop_all()


def _check_export(out: Path, force: bool) -> Manifest:
    manifest = Manifest(out / MANIFEST_FILE_NAME, "export")
    files = [file for file in list_files(out / MODEL_DIRECTORY_NAME) if not _GENERATED.fullmatch(file.name)]
    if (out / CONFIG_FILE_NAME).exists(follow_symlinks=False):
        files.append(out / CONFIG_FILE_NAME)
    if not manifest.is_stored:
        manifest.adopt_files(_find_unlisted_files(out))
        files += list_files(manifest.path)
    manifest.check_unmodified(files)
    if files and not force:
        raise InputError(f"{out} holds an earlier export. Choose another --out, or replace it with {FORCE_OPTION}.")
    return manifest


def _find_unlisted_files(out: Path) -> list[Path]:
    """The files of an export without a manifest, except those that were modified after its last file was written."""
    config, model, files = out / CONFIG_FILE_NAME, out / MODEL_DIRECTORY_NAME, []
    if config.is_file() and _UNLISTED_CONFIG.fullmatch(text := config.read_bytes()) and not re.search(rb"\s# ", text):
        files.append(config)
    if not all((model / name).is_file() for name in ("checksums.sha256", "model.json", "weights.safetensors")):
        return files
    checksums = (model / "checksums.sha256").read_text(errors="replace").splitlines()
    present = [file for file in model.iterdir() if file.is_file()]
    verified = [file for file in present if f"{compute_digest(file)}  {file.name}" in checksums]
    if model / "model.json" not in verified:
        return files
    files += [file for file in present if file.name in _UNLISTED_FILES]
    if (script := model / "mlflow_model.py").exists():
        files = [file for file in files if file.stat().st_mtime <= script.stat().st_mtime + _COPY_SECONDS]
    return verified + files


def _remove_format_1_temporaries(out: Path) -> None:
    names = {*_PARTS, *(f"old-{part}" for part in _PARTS)}
    for directory in out.glob(".export-????????"):
        if directory.is_dir(follow_symlinks=False) and {entry.name for entry in directory.glob("[!.]*")} <= names:
            remove_path(directory)
