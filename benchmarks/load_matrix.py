"""Loading a gzipped expression matrix of 1,100 patients: survsweep against `pandas.read_csv`, and from the cache.

Each reader runs in a new process, in alternation, and is timed after its imports. survsweep's time covers the whole
dataset: hashing the files, joining patients, detecting the scale and writing the cache.
"""

import gzip
import shutil
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from measurement import get_peak_megabytes, run_in_new_process

from survsweep.core.dataset_spec import DatasetSpec
from survsweep.data.load import load_dataset

PATIENT_COUNT, DISTINCT_ROW_COUNT = 1100, 1000


def write_cohort(directory: Path, gene_count: int) -> None:
    """Like Xena's: genes in rows, log scale, a third of it zero. Rows recur, too far apart for gzip to gain."""
    rng = np.random.default_rng(0)
    samples = [f"TCGA-AA-{number:04}-01A" for number in range(PATIENT_COUNT)]
    outcome = {"OS": rng.integers(0, 2, PATIENT_COUNT), "OS.time": rng.integers(1, 4000, PATIENT_COUNT)}
    pd.DataFrame({"sample": samples} | outcome).to_csv(directory / "survival.tsv", sep="\t", index=False)
    values = rng.gamma(2, 1.5, (DISTINCT_ROW_COUNT, PATIENT_COUNT)).round(4)
    values[rng.random(values.shape) < 1 / 3] = 0
    rows = pd.DataFrame(values).to_csv(sep="\t", header=False, index=False).encode().splitlines(keepends=True)
    with gzip.open(directory / "expression.tsv.gz", "wb", compresslevel=1) as file:
        file.write("\t".join(["gene", *samples]).encode() + b"\n")
        for gene in range(gene_count):
            file.write(b"ENSG%011d.1\t" % gene + rows[gene % DISTINCT_ROW_COUNT])


def _measure_reader(reader: str, directory: Path) -> tuple[float, float]:
    start_time = time.perf_counter()
    if reader == "`pandas.read_csv`":
        pd.read_csv(directory / "expression.tsv.gz", sep="\t", index_col=0)
    else:
        load_dataset(DatasetSpec(source="folder", path=str(directory)), directory / "cache")
    return time.perf_counter() - start_time, get_peak_megabytes()


def benchmark_load(options: Namespace) -> Iterator[dict]:
    sizes = [(60_000, ["`pandas.read_csv`", "survsweep", "its cache"], 3), (600_000, ["survsweep"], 1)]
    for gene_count, readers, round_count in sizes:
        with tempfile.TemporaryDirectory() as name:
            write_cohort(directory := Path(name), gene_count)
            samples = []
            for _ in range(round_count):
                shutil.rmtree(directory / "cache", ignore_errors=True)
                samples.append([run_in_new_process(_measure_reader, reader, directory) for reader in readers])
        for reader, (seconds, peak) in zip(readers, np.median(samples, 0), strict=True):
            yield {
                "Loading": f"{gene_count:,} genes, by {reader}",
                "Clock": f"{seconds:.2f} s",
                "Peak": f"{peak:,.0f} MB",
            }
