"""`ensemble` beside Flexynesis's DirectPred: one split, from files to its score, with every import and process."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import pandas as pd
from in_process import read_cohort
from measurement import SURVSWEEP, Cost, build_cohort_overrides, cache_on_disk, measure_command

import survsweep
from survsweep.core.step import FitContext, Params, Patients
from survsweep.preprocess.covariates import EncodeCovariates
from survsweep.stats.concordance import compute_c_index

COHORTS = ("ov", "gbmlgg", "brca", "kirc")
PEER = Path(__file__).parent / "peers" / "direct_pred.py"


def _write_patients(patients: Patients, directory: Path) -> None:
    directory.mkdir()
    tables = {name: pd.DataFrame(b.values.numpy(), patients.samples, b.features) for name, b in patients.blocks.items()}
    outcome = {"event": patients.outcome.event.astype(int), "time": patients.outcome.time}
    tables.pop("clinical").assign(**outcome).to_csv(directory / "clin.csv")
    for name, table in tables.items():
        table.T.to_csv(directory / f"{name}.csv")


@cache_on_disk
def _run_peer(data: Path, name: str, split_index: int, python: Path) -> tuple[Cost, float]:
    """Flexynesis gets the same patients and covariates, with the covariates already imputed and standardised."""
    patients, splits = read_cohort(data, name)
    train, test = map(patients.take, splits[split_index])
    encoding = EncodeCovariates.fit(Params(), train, FitContext())
    with TemporaryDirectory() as directory:
        _write_patients(encoding.transform(train), Path(directory, "train"))
        _write_patients(encoding.transform(test), Path(directory, "test"))
        cost = measure_command([python, PEER, directory], memory=True)
        risks = pd.read_csv(Path(directory, "risks.csv"), index_col=0)["risk"]
    # Flexynesis drops a few patients whose values have almost no variance.
    return cost, compute_c_index(test.outcome, risks.reindex(test.samples, fill_value=risks.median()).to_numpy())


def _run_survsweep(data: Path, name: str, split_index: int) -> tuple[Cost, float]:
    with TemporaryDirectory() as root:
        splits = pd.read_csv(data / "splits" / f"{name}.tsv", sep="\t", index_col=0)
        splits.iloc[:, [split_index]].to_csv(file := Path(root, "split.tsv"), sep="\t")
        settings = [
            *build_cohort_overrides(data, name, 1),
            f"evaluation.splits_file={file}",
            "model=ensemble",
            "workers=1",
        ]
        cost = measure_command([*SURVSWEEP, "sweep", *settings, "name=s", f"root={root}"], memory=True)
        return cost, survsweep.results("s", root).scores().set_index("model").at["ensemble", "c_index"]


def benchmark_flexynesis(options: Namespace) -> Iterator[dict]:
    for name in options.cohorts or COHORTS:
        peer_runs = [
            _run_peer(options.data, name, split_index, options.peers) for split_index in range(options.splits or 3)
        ]
        survsweep_runs = [_run_survsweep(options.data, name, split_index) for split_index in range(options.splits or 3)]
        (peer_cpu, peer_mb, peer_c), (cpu, megabytes, c_index) = (
            [*map(fmean, zip(*((cost.cpu, cost.megabytes, score) for cost, score in runs), strict=True))]
            for runs in (peer_runs, survsweep_runs)
        )
        yield {
            "Cohort": f"`{name}`",
            "Flexynesis": f"{peer_cpu:.0f} s, {peer_mb:,.0f} MB",
            "survsweep": f"{cpu:.1f} s, {megabytes:,.0f} MB",
            "Times as fast": f"{peer_cpu / cpu:.1f}",
            "Share of its memory": f"{megabytes / peer_mb:.2f}",
            "C-index: its, ours": f"{peer_c:.3f}, {c_index:.3f}",
        }
