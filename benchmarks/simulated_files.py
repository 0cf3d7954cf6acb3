"""Writes a simulated cohort as a directory of CSV files."""

from pathlib import Path

import pandas as pd
from pyarrow import Table, csv

from survsweep.core.cohort import Cohort


def write_cohort(cohort: Cohort, directory: Path, *, survival: bool = True) -> Path:
    """Write the files and return `directory`. It uses pyarrow, since pandas would take longer than the benchmarks."""
    ids = pd.Index(cohort.samples, name="sample")
    frames = {name: pd.DataFrame(b.values, ids, b.features).T.rename_axis("gene") for name, b in cohort.blocks.items()}
    frames["clinical"] = cohort.covariates.set_axis(ids)
    if survival:
        frames["survival"] = pd.DataFrame({"OS": cohort.outcome.event.astype(int), "OS.time": cohort.outcome.time}, ids)
    directory.mkdir()
    for name, frame in frames.items():
        csv.write_csv(Table.from_pandas(frame.round(4).reset_index()), directory / f"{name}.csv")
    return directory
