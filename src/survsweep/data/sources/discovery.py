"""Selects a dataset's files by name, so that the cache can be queried before any file is parsed."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError
from survsweep.data.formats.text_normalization import format_examples
from survsweep.data.sources.base import AUXILIARY, CLINICAL, PROBEMAP, SAMPLE_SHEET, UNUSED, SourceFile
from survsweep.data.sources.file_classification import FileClassification, classify_file, is_table_candidate
from survsweep.data.sources.registry import get_sources

NOT_SELECTED = "dataset.blocks does not list its block"


@dataclass
class SourceFiles:
    """The files to read, with the clinical tables first and in order of precedence."""

    selected: list[SourceFile] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    """The reason why each of the other tables is not read, by name."""
    ignored: dict[str, str] = field(default_factory=dict)
    """Likewise for subdirectories and files that are not tables."""

    def list_paths(self) -> list[Path]:
        """Return the paths of the selected files."""
        return [file.path for file in self.selected]


def find_files(spec: DatasetSpec) -> SourceFiles:
    """Select the files that `spec.files` names, and for all other roles those at `spec.path`."""
    configured = {role: Path(path) for role, path in spec.files.items()}
    for role, path in configured.items():
        if not path.is_file():
            raise InputError(f"dataset.files.{role}: there is no file {path}. Check the path.")
    files = SourceFiles()
    found: dict[str | None, dict[Path, FileClassification]] = defaultdict(dict)
    for path in _list_candidate_files(Path(spec.path), files.ignored) if spec.path else []:
        if path not in configured.values():
            classification = classify_file(path.name)
            found[classification.pattern.role][path] = classification
    files.ignored = {name: reason for name, reason in files.ignored.items() if not _is_configured(name, spec)}
    files.unread = {path.name: entry.pattern.reason for path, entry in found.pop(UNUSED, {}).items()}

    tables = {configured.pop(kind): kind for kind in ("survival", CLINICAL, SAMPLE_SHEET) if kind in configured}
    for role in (CLINICAL, SAMPLE_SHEET):
        for path in found.pop(role, {}):
            if (kind := "survival" if "surv" in path.name.lower() else role) in spec.files:
                files.unread[path.name] = f"dataset.files.{kind} names another file"
            else:
                tables[path] = kind
    files.selected = [SourceFile(path, kind if kind == SAMPLE_SHEET else CLINICAL) for path, kind in tables.items()]
    unclassified = [SourceFile(path, None, candidates=entry.candidates) for path, entry in found.pop(None, {}).items()]
    unclassified += [SourceFile(path, AUXILIARY) for path in found.pop(AUXILIARY, {})]

    for role in dict.fromkeys([*configured, *map(str, found)]):
        if role != PROBEMAP and spec.blocks is not None and role not in spec.blocks:
            paths, reason = [], NOT_SELECTED
        elif role in configured:
            paths, reason = [configured[role]], f"dataset.files.{role} names another file"
        else:
            paths = list(found[role])[:1] if role == PROBEMAP else _select_block_files(role, found[role])
            reason = f"{paths[0].name} takes precedence for {role}; dataset.files.{role} selects another file"
        for path in paths:
            pattern = classify_file(path.name).pattern
            scale = pattern.scale if pattern.role == role else None
            files.selected.append(SourceFile(path, role, scale, pattern.is_per_sample))
        files.unread |= dict.fromkeys(sorted(path.name for path in found[role].keys() - paths), reason)
    files.selected += unclassified
    if not files.selected:
        raise InputError(f"{spec.path} has no tables (CSV, TSV, Parquet, .xlsx or .h5ad). Unpack any archive first.")
    return files


def build_several_files_error(block: str, paths: list[Path]) -> InputError:
    """Return the error for several `paths` that each contain `block`."""
    return InputError(
        f"{paths[0].parent} has several files for {block}: {format_examples((path.name for path in paths), 6)}. "
        f"Choose one, as in dataset.files.{block}={paths[0].name}."
    )


def _is_configured(name: str, spec: DatasetSpec) -> bool:
    """Return whether the entry `name` of `spec.path` is, or contains, a file in `spec.files`."""
    return any(Path(path).is_relative_to(Path(str(spec.path), name)) for path in spec.files.values())


def _list_candidate_files(directory: Path, ignored: dict[str, str]) -> list[Path]:
    """Return the possible tables, and enter the other visible entries in `ignored`."""
    if directory.is_file():
        return [directory]
    if not directory.is_dir():
        raise InputError(f"There is no directory or file {directory}. Check the path.")
    try:
        entries = sorted(directory.iterdir())
        paths = [path for path in entries if not path.is_dir() and is_table_candidate(path)]
        paths += [path for source in get_sources().values() for path in source.list_nested_files(directory, paths)]
    except OSError as error:
        raise InputError(f"{directory} can't be opened: {error.strerror}.") from error
    used_names = {path.relative_to(directory).parts[0] for path in paths}
    for entry in entries:
        if entry.name not in used_names and not entry.name.startswith("."):
            ignored[entry.name] = "a subdirectory" if entry.is_dir() else "its name is not that of a supported table"
    return paths


def _select_block_files(block: str, found: dict[Path, FileClassification]) -> list[Path]:
    """Return the block's file, or its per-sample files. Only the portals' files have an order of precedence."""
    groups: dict[int | None, list[Path]] = defaultdict(list)
    has_matrix = not all(entry.pattern.is_per_sample for entry in found.values())
    for path, entry in found.items():
        is_compressed_copy = path.suffix == ".gz" and path.with_suffix("") in found
        if not is_compressed_copy and not (has_matrix and entry.pattern.is_per_sample):
            groups[entry.rank].append(path)
    ranked = [groups[rank] for rank in sorted(rank for rank in groups if rank is not None)]
    if not has_matrix:
        return max(ranked, key=len)  # Values from different pipelines are not comparable.
    paths = sorted(path for group in groups.values() for path in group) if None in groups else ranked[0]
    if len(paths) > 1 and (None in groups or not found[paths[0]].pattern.allows_ties):
        raise build_several_files_error(block, paths)
    return paths[:1]
