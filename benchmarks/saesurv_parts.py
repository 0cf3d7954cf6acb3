"""The parts of SAEsurv-net beside the plain baseline's."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from statistics import fmean, geometric_mean

import numpy as np
import optuna
import plain_saesurv as plain
import torch
from in_process import read_cohort
from measurement import time_call
from plain_saesurv_job import SPACE

from survsweep.config.compose import compose_sweep
from survsweep.core.cohort import RISK, Block
from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import FitError
from survsweep.core.step import FitContext, Patients, convert_to_tensors
from survsweep.data.load import load_dataset
from survsweep.evaluation.task import Split, create_task
from survsweep.models.saesurv.autoencoder import Autoencoder
from survsweep.models.saesurv.risk_net import RiskNet
from survsweep.models.training.params import AutoencoderParams, RiskNetParams
from survsweep.preprocess.columns import compute_column_moments
from survsweep.preprocess.filters import LogRankFilter, LogRankParams, assign_groups
from survsweep.stats.concordance import compute_c_index
from survsweep.stats.logrank import compute_logrank_p_values

COHORTS = ("gbm", "ov", "brca")
FILTERED_FEATURES = {"gbm": (4080, 238), "ov": (3503, 1075), "brca": (5313, 1042)}  # the paper's Table I
SAMPLED_GENE_COUNT = 500


def build_row(work: str, baseline_seconds: float, survsweep_seconds: float, agreement: str) -> dict:
    times = {
        "Plain": f"{baseline_seconds:.2f} s",
        "survsweep": f"{survsweep_seconds:.2f} s",
        "Times as fast": f"{baseline_seconds / survsweep_seconds:,.1f}",
    }
    return {"Work": work, **times, "Agreement": agreement}


def get_published_params(name: str, step: str, block: str = "") -> dict:
    """The hyperparameters of the paper's Tables IV to VII."""
    spec = compose_sweep(f"saesurv_{name}_published").get_model("saesurv").steps[step]
    params = spec.params | spec.for_block.get(block, {})
    return {key: getattr(value, "default", value) for key, value in params.items()}


def select_block(patients: Patients, values: torch.Tensor) -> Patients:
    return replace(patients, blocks={"input": Block(values, np.arange(values.shape[1]).astype(str), "expression")})


def resize_features(patients: Patients, block: str, count: int) -> Patients:
    """Return `count` real, standardised features. If the block has fewer, noisy copies fill the remainder."""
    values, generator = patients.blocks[block].values.nan_to_num(), torch.Generator().manual_seed(0)
    varying = values[:, values.std(0) > 0]
    values = varying[:, torch.randperm(varying.shape[1], generator=generator)[torch.arange(count) % varying.shape[1]]]
    mean, deviation = compute_column_moments(values)
    values = ((values - mean) / deviation).clamp(-10, 10)
    values[:, varying.shape[1] :] += torch.randn(values.shape, generator=generator)[:, varying.shape[1] :] / 2
    return select_block(patients, values)


def build_folds(patients: Patients, split: Split) -> list[tuple[Patients, Patients]]:
    train = patients.take(split.train)
    folds = create_task("risk", compose_sweep().evaluation).make_inner_folds(train.outcome, 0)
    return [(train.take(fold.train), train.take(fold.test)) for fold in folds]


def get_values(patients: Patients) -> torch.Tensor:
    return patients.blocks["input"].values


def benchmark_logrank(options: Namespace) -> Iterator[dict]:
    """lifelines tests each gene by itself, so its time for a sample of the genes is scaled up to all."""
    params = LogRankParams(p_value=0.05, z_cut=1, log_ratio_cut=0.3)
    for name in ("gbm", "brca"):
        patients = resize_features(read_cohort(options.data, name)[0], "expression", 60_000)
        LogRankFilter.fit(params, select_block(patients, get_values(patients)[:, :10]), FitContext())
        _, survsweep_seconds = time_call(LogRankFilter.fit, params, patients, FitContext())
        groups, outcome = (
            assign_groups(patients.blocks["input"], params)[:, :: 60_000 // SAMPLED_GENE_COUNT],
            patients.outcome,
        )
        p_values, baseline_seconds = time_call(plain.compute_logrank_p_values, groups, outcome.time, outcome.event)
        baseline_seconds *= 60_000 / groups.shape[1]
        difference = np.nanmax(np.abs(p_values - compute_logrank_p_values(groups, outcome)))
        yield build_row(
            f"60,000 genes, {len(patients)} patients",
            baseline_seconds,
            survsweep_seconds,
            f"p-values within {difference:.0e}",
        )


def benchmark_autoencoders(options: Namespace) -> Iterator[dict]:
    """One fit on one inner fold. The fusion autoencoder's input is our codes of the two blocks."""
    warm_up()
    runs = []

    def compare_fits(params: dict, train: Patients, held_out: Patients) -> list[Patients]:
        step, survsweep_seconds = time_call(
            Autoencoder.fit, AutoencoderParams(**params), train, FitContext(block="input")
        )
        model, baseline_seconds = time_call(plain.fit_autoencoder, get_values(train), params)
        runs.append(
            (
                baseline_seconds,
                survsweep_seconds,
                step.compute_validation_loss(held_out) / float(model.compute_error(get_values(held_out))),
            )
        )
        return [step.transform(train), step.transform(held_out)]

    for name in COHORTS:
        (patients, splits), codes = read_cohort(options.data, name), []
        for block, count in zip(("expression", "cnv"), FILTERED_FEATURES[name], strict=True):
            fold = build_folds(resize_features(patients, block, count), splits[0])[0]
            codes.append(compare_fits(get_published_params(name, "encoder", block), *fold))
        sides = (
            select_block(side[0], torch.cat([get_values(code) for code in side], 1))
            for side in zip(*codes, strict=True)
        )
        compare_fits(get_published_params(name, "fusion"), *sides)
    baseline_seconds, survsweep_seconds, errors = zip(*runs, strict=True)
    agreement = f"{min(errors):.3f} to {max(errors):.3f} of its validation error"
    yield build_row(
        "Geometric mean of the nine in Tables IV to VI",
        geometric_mean(baseline_seconds),
        geometric_mean(survsweep_seconds),
        agreement,
    )


def benchmark_risk_net(options: Namespace) -> Iterator[dict]:
    """The mean time of a trial of five folds, on inputs as wide as the published fusion code."""

    def run_survsweep_trial(params: dict, folds: list, seed: int) -> float:
        steps = RiskNet.fit_many(RiskNetParams(**params), [train for train, _ in folds], FitContext(seed))
        risks = (
            step.transform(held_out).blocks[RISK].values[:, 0] for step, (_, held_out) in zip(steps, folds, strict=True)
        )
        return fmean(
            compute_c_index(held_out.outcome, risk.numpy()) for risk, (_, held_out) in zip(risks, folds, strict=True)
        )

    def run_plain_trial(params: dict, folds: list, seed: int) -> float:
        torch.manual_seed(seed)
        scores = []
        for fold in folds:
            blocks = {"fusion": [get_values(s) for s in fold], "clinical": [get_values(s)[:, :0] for s in fold]}
            outcomes = [side.outcome for side in fold]
            scores.append(
                plain.compute_c_index(
                    plain.Fold(blocks, [o.time for o in outcomes], [o.event for o in outcomes]), params
                )
            )
        return fmean(scores)

    def sample_params(seed: int) -> dict:
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
        return {key: value for key, value in plain.suggest_params(SPACE["risk"], study.ask()).items() if key != "step"}

    warm_up()
    for name in COHORTS:
        patients, splits = read_cohort(options.data, name)
        patients = resize_features(patients, "expression", get_published_params(name, "fusion")["units"])
        folds = build_folds(select_block(patients, get_values(patients).tanh()), splits[0])
        trials = {
            "Table VII": [get_published_params(name, "risk")] * 3,
            "drawn from the space": list(map(sample_params, range(12))),
        }
        for label, settings in trials.items():
            runs = []
            for seed, params in enumerate(settings):
                with suppress(FitError, ValueError):  # a diverged trial
                    runs.append(
                        [
                            *time_call(run_plain_trial, params, folds, seed),
                            *time_call(run_survsweep_trial, params, folds, seed),
                        ]
                    )
            baseline_score, baseline_seconds, survsweep_score, survsweep_seconds = np.mean(runs, 0)
            yield build_row(
                f"`{name}`, {label}",
                baseline_seconds,
                survsweep_seconds,
                f"C-index {baseline_score:.3f}, ours {survsweep_score:.3f}",
            )


def warm_up() -> None:
    """Imports and compiled kernels are loaded before any timing."""
    values, params = torch.randn(64, 8), get_published_params("gbm", "fusion") | {"epochs": 1}
    plain.fit_autoencoder(values, params)
    patients = select_block(
        convert_to_tensors(load_dataset(DatasetSpec(source="simulated", patients=64)).cohort), values
    )
    for precision in ("float32", "bfloat16"):
        Autoencoder.fit(AutoencoderParams(**params), patients, FitContext(precision=precision))
