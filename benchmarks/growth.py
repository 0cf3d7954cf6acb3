"""How each model's time and memory grow with ten times the patients, and ten times the features.

Each figure is one job with the model's defaults on a simulated cohort, in a new process whose libraries a small job
has loaded. Leaving start-up out is stricter than timing a command. Generative models train for 100 epochs.
"""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from in_process import create_sweep, time_job
from measurement import get_peak_megabytes, run_in_new_process

from survsweep.config.compose import compose_sweep
from survsweep.config.locations import list_config_files
from survsweep.config.overrides import parse_overrides
from survsweep.store.sweeps import Job

# Patients, genes and CNVs: the usual size, and ten times that.
SIZES = {
    "10,000 patients x 3,000 features": [(1000, 2000, 1000), (10_000, 2000, 1000)],
    "200 patients x 600,000 features": [(200, 40_000, 20_000), (200, 400_000, 200_000)],
}
SMALLEST = (200, 150, 50)


def _build_job(root: Path, model: str, patients: int, genes: int, cnvs: int) -> Job:
    settings = [f"model={model}", "search=none", "evaluation.splits=1", "evaluation.final=false"]
    generator = compose_sweep(None, parse_overrides(settings)).get_model(model).steps.get("generator")
    settings += ["model.generator.epochs=100"] if generator and "epochs" in generator.params else []
    return create_sweep(
        root, [*settings, f"dataset.patients={patients}", f"dataset.genes={genes}", f"dataset.cnvs={cnvs}"]
    ).jobs[0]


def _measure_job(warm_up: Job, job: Job) -> tuple[float, float]:
    time_job(warm_up)
    return time_job(job), get_peak_megabytes()


def benchmark_growth(options: Namespace) -> Iterator[dict]:
    with TemporaryDirectory() as name:
        for model in options.models or list_config_files("model"):
            row = {"Model": f"`{model}`"}
            for label, sizes in SIZES.items():
                jobs = [[_build_job(Path(name), model, *shape) for shape in (SMALLEST, size)] for size in sizes]
                (short, small), (long, large) = (run_in_new_process(_measure_job, *pair) for pair in jobs)
                row[label] = f"{long:.1f} s ({long / short:.1f}), {large / 1000:.1f} GB ({large / small:.1f})"
            yield row
