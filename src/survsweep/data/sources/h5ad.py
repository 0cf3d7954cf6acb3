"""An AnnData file: `X` is a block, and `obs` is a clinical table."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from survsweep.core.errors import InputError
from survsweep.data.clinical.endpoints import list_endpoints
from survsweep.data.clinical.tables import ID_NAMES, PATIENT_NAMES
from survsweep.data.formats.limits import check_limit
from survsweep.data.formats.lines import format_cell
from survsweep.data.formats.sheets import FrameSheet
from survsweep.data.formats.text_normalization import match_columns
from survsweep.data.omics.matrices import FEATURE_NAMES
from survsweep.data.sources.base import DataSource, NamedTable, ReadContext, SourceFile, build_sample_table

_MAX_ROWS_PER_PATIENT = 20


class AnnDataSource(DataSource):
    """The block is `expression`, unless the settings or the file's name assign another."""

    suffixes = ("h5ad",)

    def accepts_file(self, file: SourceFile) -> bool:
        return file.path.suffix.lower() == ".h5ad"

    def read_tables(self, files: Sequence[SourceFile], context: ReadContext) -> Iterator[NamedTable]:
        for file in files:
            yield from _read_h5ad(file, context)


def _read_h5ad(file: SourceFile, context: ReadContext) -> Iterator[NamedTable]:
    import anndata  # It imports SciPy and Zarr, which no other source needs.

    try:
        data: Any = anndata.read_h5ad(file.path)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file.path} is truncated, or not AnnData ({error}). Save or copy it again.") from error
    if data.X is None:
        raise InputError(f"{file.path} has no X. Assign the layer to use to X, and save it again.")
    check_limit("values", data.n_obs * data.n_vars, file.path)
    if list_endpoints(map(str, data.var)) and not list_endpoints(map(str, data.obs)):
        data = data.T
    observations = data.obs.rename(columns=str)
    for column in match_columns(observations, ID_NAMES)[:1] + match_columns(observations, PATIENT_NAMES)[:1]:
        if observations[column].value_counts().median() > _MAX_ROWS_PER_PATIENT:
            raise InputError(
                f"{file.path}: obs has more than {_MAX_ROWS_PER_PATIENT} rows for each '{column}', as single-cell data "
                "has. Aggregate the cells to one row for each sample."
            )
    samples = _get_labels(observations, ID_NAMES)
    if not observations.columns.empty:
        yield build_sample_table(file, samples, observations, "obs")
    features = _get_labels(data.var.rename(columns=str), FEATURE_NAMES)
    frame = data.to_df()
    frame.index, frame.columns = pd.Index(samples, name="sample_id"), pd.Index(features)
    yield NamedTable(file, file.get_block("expression"), FrameSheet(frame, f"{file.path} (X)", file.path.name))
    for layer in filter(None, data.layers):
        context.unread_files[f"{file.path.name} [{layer}]"] = "only X is read, not the layers"


def _get_labels(annotations: pd.DataFrame, column_names: Sequence[str]) -> list[str]:
    """Return the index, or the first of these columns if the index is AnnData's default of row numbers."""
    columns = match_columns(annotations, column_names)
    if columns and list(annotations.index) == list(map(str, range(len(annotations)))):
        return [format_cell(label) for label in annotations[columns[0]]]
    return list(annotations.index)
