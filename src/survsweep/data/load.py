"""Loads a dataset from a specification, files or data frames."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from survsweep.core.cohort import CovariateRole, Scale
from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError, suggest_name
from survsweep.core.spec import format_validation_error
from survsweep.data.assembly import ModelRequirements, assemble_dataset
from survsweep.data.cache import load_cached_dataset
from survsweep.data.dataset import Dataset, build_dataset
from survsweep.data.formats.limits import check_limit
from survsweep.data.formats.sheets import FrameSheet, Sheet
from survsweep.data.simulate import simulate
from survsweep.data.sources.discovery import SourceFiles, find_files
from survsweep.data.sources.source_tables import SourceTables
from survsweep.data.storage import open_dataset, store_dataset

Frames = Mapping[str, pd.DataFrame]


def load_dataset(spec: DatasetSpec, cache: Path | None = None) -> Dataset:
    """Load the dataset that `spec` describes. If `cache` is a directory, reuse or store the parsed cohort there."""
    spec = spec.resolve_paths()
    if spec.source == "stored":
        return open_dataset(Path(str(spec.path)))
    if spec.source == "simulated":
        return store_dataset(_simulate_dataset(spec), cache) if cache else _simulate_dataset(spec)
    if spec.source == "tcga" and not (spec.path or spec.files):
        from survsweep.data.xena_download import fetch_cohort

        spec = spec.model_copy(update={"path": str(fetch_cohort(spec))})
    files = find_files(spec)
    read = partial(_read_dataset, spec, files)
    dataset = load_cached_dataset(cache, spec, files, read) if cache else read()
    # These are not cached, so that a new file beside the tables causes no cache miss.
    return replace(dataset, unread_files=dataset.unread_files | files.ignored)


def cohort_from_frames(
    blocks: Frames,
    clinical: pd.DataFrame | None = None,
    survival: pd.DataFrame | None = None,
    *,
    covariates: list[str] | None = None,
    **settings: Any,
) -> Dataset:
    """Build a dataset from data frames, by the same rules as from files. IDs are in the index or in a column.

    Args:
        blocks: Omics frames by block name, each of shape (samples, features) or (features, samples).
        clinical: The covariates, with a row for each patient or sample.
        survival: The time and event columns, with a row for each patient or sample.
        covariates: The covariates to use, as in `dataset.clinical`.
        **settings: Other `dataset.*` settings, such as `endpoint` or `time_unit`.
    """
    if not isinstance(blocks, Mapping):
        raise _build_frames_error(blocks)
    source_tables = SourceTables(_build_spec(settings | {"path": "The data", "clinical": covariates}))
    tables = {name: frame for name, frame in (("survival", survival), ("clinical", clinical)) if frame is not None}
    if duplicates := tables.keys() & blocks.keys():
        raise InputError(f"The {min(duplicates)} frame is given twice: among the blocks, and by itself. Keep one.")
    _read_frames(source_tables, {**blocks, **tables})
    return assemble_dataset(source_tables)


def load_new_patients(
    source: Path | str | Frames,
    *,
    clinical: Mapping[str, CovariateRole | None] | None = None,
    endpoint: str = "OS",
    scales: Mapping[str, Scale] | None = None,
    features: Mapping[str, Collection[str]] | None = None,
    references: Mapping[str, Mapping[str, float] | None] | None = None,
    categorical: Collection[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> Dataset:
    """Load patients to score, including those without an outcome (time NaN) or a block (a row of NaN).

    The keywords describe the fitted model, so that a single patient gets the same values as in a batch.

    Args:
        source: A directory, a table, or frames named `clinical`, `survival` or after their block.
        clinical: The model's covariates and their roles.
        endpoint: The endpoint to read, if the tables have it.
        scales: Each block's scale in training.
        features: Each block's feature names.
        references: Each block's `Block.reference`.
        categorical: The names of the categorical covariates.
        settings: Other `DatasetSpec` fields.
    """
    if not isinstance(source, Mapping | str | PathLike):
        raise _build_frames_error(source)
    path = "The data" if isinstance(source, Mapping) else str(source)
    spec = _build_spec(
        {"endpoint": endpoint, "clinical": list(clinical) if clinical else None, **(settings or {}), "path": path}
    )
    known_features = {name: set(names) for name, names in (features or {}).items()}
    if isinstance(source, Mapping):
        _read_frames(source_tables := SourceTables(spec, known_features), source)
    else:
        source_tables = SourceTables(spec.resolve_paths(), known_features)
        source_tables.read_files(find_files(source_tables.spec))
    source_tables.matrices = {
        name: replace(matrix, reference=(references or {}).get(name)) for name, matrix in source_tables.matrices.items()
    }
    return assemble_dataset(source_tables, ModelRequirements(clinical, categorical, scales or {}))


def _read_dataset(spec: DatasetSpec, files: SourceFiles) -> Dataset:
    source_tables = SourceTables(spec)
    source_tables.read_files(files)
    return replace(assemble_dataset(source_tables), unread_files=source_tables.unread_files)


def _build_frames_error(data: object) -> InputError:
    return InputError(
        f"The data is a {type(data).__name__}, which has no block name. Give frames by name, as in "
        '{"expression": frame, "clinical": table}.'
    )


def _read_frames(source_tables: SourceTables, frames: Mapping[str, pd.DataFrame | None]) -> None:
    for name, frame in frames.items():
        if not isinstance(frame, pd.DataFrame | None):
            remedy = "For one patient, select with a list, as in frame[[ID]] or frame.loc[[ID]]."
            raise InputError(f"'{name}' must be a DataFrame with IDs and names, not a {type(frame).__name__}. {remedy}")
    sheets: dict[str, Sheet] = {
        name: FrameSheet(frame, f"The {name} frame", name) for name, frame in frames.items() if frame is not None
    }
    tables = [sheets.pop(name) for name in ("survival", "clinical") if name in sheets]
    source_tables.read_sheets(tables, sheets)


def _build_spec(settings: Mapping[str, Any]) -> DatasetSpec:
    if "source" in settings:
        raise InputError("dataset.source does not apply to tables or frames that are given directly. Leave it out.")
    try:
        return DatasetSpec(source="folder", **settings)
    except ValidationError as error:
        raise InputError(format_validation_error(error, DatasetSpec, "dataset")) from None


def _simulate_dataset(spec: DatasetSpec) -> Dataset:
    check_limit("values", spec.patients * (spec.genes + spec.cnvs), "The simulated cohort")
    simulated = simulate(spec.patients, spec.genes, spec.cnvs, spec.signal, spec.seed).cohort
    blocks = _select_names(spec.blocks, list(simulated.blocks), "blocks")
    columns = _select_names(spec.clinical, list(simulated.covariates), "clinical")
    cohort = replace(
        simulated,
        blocks={name: simulated.blocks[name] for name in blocks},
        covariates=simulated.covariates[columns],
        roles={name: simulated.roles[name] for name in columns},
    )
    unused = [name for name in simulated.covariates if name not in columns]
    return build_dataset(cohort, {}, simulated=True, clinical_left_out=unused)


def _select_names(requested: list[str] | None, names: list[str], setting: str) -> list[str]:
    for name in requested or ():
        if name.lower() not in names:
            raise InputError(f"dataset.{setting}: the simulated cohort has no '{name}'. {suggest_name(name, names)}")
    return [name for name in names if requested is None or name in map(str.lower, requested)]
