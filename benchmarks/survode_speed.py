"""SurvODE beside the plain baseline. Both sides share the choice of genes, the splits and the scoring."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import plain_survode as plain
import torch
from in_process import create_sweep, time_job
from measurement import time_call

from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import parse_overrides
from survsweep.core.executor import fit_pipeline
from survsweep.core.model_spec import resolve_parameters
from survsweep.core.step import FitContext, Patients, convert_to_tensors
from survsweep.data.load import load_dataset
from survsweep.evaluation.generative import GenerativeTask
from survsweep.evaluation.task import ScoringInputs, Split
from survsweep.models.survode.generator import Generator
from survsweep.models.survode.latent_generator import LatentGenerator
from survsweep.preprocess.time_varying import GENE_BLOCK
from survsweep.search.steps import resolve_steps

SEED_COUNT, TRIALS = 3, 10


@dataclass(frozen=True)
class PlainGenerator(Generator):
    network: plain.PlainSurvODE

    def generate(self, days: float, count: int, seed: int) -> torch.Tensor:
        return self.network.generate(days, count, seed)


class Experiment:
    """A cohort's extrapolation task, and `survode` with a fixed number of epochs."""

    def __init__(self, options: Namespace, epochs: int) -> None:
        cohort = options.data / "cohorts" / (options.cohorts or ["luad"])[0]
        self.overrides = ["model=survode", "dataset=folder", f"dataset.path={cohort}", "dataset.blocks=[expression]"]
        self.overrides.append(f"model.generator.epochs={epochs}")
        spec = compose_sweep(None, parse_overrides(self.overrides))
        model, self.task = spec.get_model("survode"), GenerativeTask(spec.evaluation)
        self.space = model.steps["cox"].params | model.steps["generator"].params
        self.defaults = resolve_parameters(self.space, "", {})
        self.patients = convert_to_tensors(load_dataset(spec.datasets[0]).cohort)
        self.plans = [step.create_plan({}) for step in resolve_steps(model, {"expression": "expression"})]
        self.outer = self.task.make_outer_split(self.patients.outcome, 0)

    def prepare_split(
        self, patients: Patients, split: Split, steps: int
    ) -> tuple[Patients, Callable[[Generator], dict]]:
        """The training patients after the first steps, and what scores a generator on the held-out ones."""
        fit, test = (
            fit_pipeline(self.plans[:steps], patients.take(split.train), FitContext()),
            patients.take(split.test),
        )
        held_out = fit.pipeline.transform(test)
        return (
            fit.train,
            lambda last: self.task.evaluate_test_set(ScoringInputs(last, fit.train, held_out, test.outcome, 0)).metrics,
        )


def build_plain_network(train: Patients, params: dict[str, Any]) -> plain.PlainSurvODE:
    return plain.PlainSurvODE(train.blocks[GENE_BLOCK].values, train.outcome.time, train.outcome.event, params)


def _warm_up(options: Namespace) -> None:
    """Imports and compiled kernels are loaded before any timing."""
    warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
    experiment = Experiment(options, 1)
    train, score = experiment.prepare_split(experiment.patients, experiment.outer, 3)
    score(PlainGenerator(build_plain_network(train, experiment.defaults).fit()))


def _build_row(work: str, runs: list[list[tuple[float, float]]]) -> dict:
    """Each run has the energy distance and the seconds of the baseline, and then ours."""
    (baseline_score, baseline_seconds), (survsweep_score, survsweep_seconds) = np.mean(runs, 0)
    baseline_sd, survsweep_sd = np.std(runs, 0, ddof=1)[:, 0]
    return {
        "Work": work,
        "Plain": f"{baseline_seconds:.0f} s",
        "survsweep": f"{survsweep_seconds:.1f} s",
        "Times as fast": f"{baseline_seconds / survsweep_seconds:.1f}",
        "Its energy distance (SD)": f"{baseline_score:.2f} ({baseline_sd:.2f})",
        "Ours": f"{survsweep_score:.2f} ({survsweep_sd:.2f})",
    }


def benchmark_survode_epoch(options: Namespace) -> Iterator[dict]:
    _warm_up(options)
    experiment, runs = Experiment(options, 600), []
    train, score = experiment.prepare_split(experiment.patients, experiment.outer, 2)
    for seed in range(SEED_COUNT):
        torch.manual_seed(seed)
        network, baseline_seconds = time_call(build_plain_network(train, experiment.defaults).fit)
        generator, survsweep_seconds = time_call(
            LatentGenerator.fit, experiment.plans[-1].params, train, FitContext(seed)
        )
        runs.append(
            [
                (score(PlainGenerator(network))["energy_distance"], baseline_seconds),
                (score(generator)["energy_distance"], survsweep_seconds),
            ]
        )
    yield _build_row(f"A fit of 600 epochs on {len(train)} patients", runs)


def _run_plain_job(experiment: Experiment) -> float:
    train_patients = experiment.patients.take(experiment.outer.train)
    (fold,) = experiment.task.make_inner_folds(train_patients.outcome, 0)

    def evaluate_objective(train: Patients, score: Callable[[Generator], dict]) -> Callable[[dict], float]:
        return lambda params: score(PlainGenerator(build_plain_network(train, params).fit()))["energy_distance"]

    best = plain.run_search(
        experiment.space, evaluate_objective(*experiment.prepare_split(train_patients, fold, 1)), TRIALS
    )
    return evaluate_objective(*experiment.prepare_split(experiment.patients, experiment.outer, 1))(best)


def benchmark_survode(options: Namespace) -> Iterator[dict]:
    """One job: the search on the inner fold, the refit and the test score."""
    _warm_up(options)
    experiment, runs = Experiment(options, 300), []
    for seed in range(SEED_COUNT):
        torch.manual_seed(seed)
        with TemporaryDirectory() as root:
            one_job = [f"search.trials={TRIALS}", f"seed={seed}", "evaluation.splits=1", "evaluation.final=false"]
            (job,) = create_sweep(Path(root), [*experiment.overrides, *one_job]).jobs
            survsweep_seconds = time_job(job)
            runs.append(
                [
                    time_call(_run_plain_job, experiment),
                    (job.read_result().metrics["energy_distance"], survsweep_seconds),
                ]
            )
    yield _build_row(f"A search of {TRIALS} trials of 300 epochs, and its refit", runs)
