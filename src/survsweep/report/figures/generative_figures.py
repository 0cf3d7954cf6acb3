"""Figures of a generative model and the patients that it was fitted on."""

from dataclasses import replace

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from survsweep.core.pipeline import Pipeline
from survsweep.core.step import Patients
from survsweep.inference.generation import GenerativeModel
from survsweep.models.survode.calibrated import CalibratedGenerator
from survsweep.models.survode.latent_generator import LatentGenerator
from survsweep.models.survode.pseudo_times import select_known_times
from survsweep.preprocess.time_varying import GENE_BLOCK, sort_deaths_by_time

_GENE_COUNT = 6
_MAX_BINS, _MIN_BIN_SIZE = 5, 5
_GENERATED_COUNT = 512
_MAX_ARROWS = 150
_COLOURS = {"real": "#0072B2", "generated": "#E69F00"}


def draw_generative_figures(pipeline: Pipeline, patients: Patients) -> dict[str, Figure]:
    """Return the figures of `pipeline` by name. `patients` are its untransformed training patients."""
    model, rows = GenerativeModel.from_pipeline(pipeline), sort_deaths_by_time(patients.outcome)
    days, deaths = patients.outcome.time[rows], pipeline.transform(patients.take(rows))
    figures = {"genes_over_time": _draw_genes_over_time(model, deaths, days)}
    base = model.generator.base if isinstance(model.generator, CalibratedGenerator) else model.generator
    if isinstance(base, LatentGenerator):
        figures["latent_space"] = _draw_latent_space(base, replace(deaths, known_outcome=patients.outcome.take(rows)))
    return figures


def _draw_latent_space(generator: LatentGenerator, deaths: Patients) -> Figure:
    """As in the SurvODE paper, positions use pseudo times if the model has them, and colours use observed times."""
    times, rng = select_known_times(deaths)[1], np.random.default_rng(0)
    sampled_times = times[np.arange(len(times)), rng.integers(times.shape[1], size=len(times))]
    position = generator.advance_latent(
        generator.encode_genes(deaths.blocks[GENE_BLOCK].values, sampled_times), sampled_times
    )
    centred = position - position.mean(0)
    components = torch.linalg.svd(centred, full_matrices=False).Vh[:2]
    plane = torch.nn.functional.pad(components.T, (0, 2 - len(components)))
    points = (centred @ plane).numpy()

    figure = Figure((6.4, 5), layout="constrained")
    axes = figure.subplots()
    days, (x, y) = deaths.outcome.time, points.T
    scatter = axes.scatter(x, y, c=days, s=22, cmap="viridis", vmax=np.quantile(days, 0.95), linewidths=0)
    figure.colorbar(scatter, label="Survival time (days)", extend="max")
    title = "Patients who died, in the latent space"
    if generator.time == "ode":
        arrow_rows = rng.permutation(len(points))[:_MAX_ARROWS]
        arrows = (generator.compute_velocity(position[arrow_rows]) @ plane).numpy()
        axes.quiver(*points[arrow_rows].T, *arrows.T, angles="xy", color="0.25", alpha=0.7, width=0.003)
        title += "\nArrows: the ODE's drift towards longer survival"
    axes.set(title=title, xlabel="First principal component", ylabel="Second principal component")
    return figure


def _draw_genes_over_time(model: GenerativeModel, deaths: Patients, days: np.ndarray) -> Figure:
    bins = np.array_split(np.arange(len(days)), np.clip(len(days) // _MIN_BIN_SIZE, 2, _MAX_BINS))
    mean_days = [float(days[rows].mean()) for rows in bins]
    samples = {
        "real": [deaths.blocks[GENE_BLOCK].values[rows] for rows in bins],
        "generated": [model.generator.generate(day, _GENERATED_COUNT, seed=0) for day in mean_days],
    }
    values = {key: [model.genes.restore_cohort_scale(sample).numpy() for sample in samples[key]] for key in samples}

    figure, names = Figure((10, 5.6), layout="constrained"), model.genes.names[:_GENE_COUNT]
    for gene, name in enumerate(names):
        axes = figure.add_subplot(2, _GENE_COUNT // 2, gene + 1)
        for (source, samples_by_bin), offset in zip(values.items(), (-0.19, 0.19), strict=True):
            _draw_boxes(axes, [sample[:, gene] for sample in samples_by_bin], offset, _COLOURS[source])
        axes.set_xticks(range(len(bins)), [f"{day:,.0f}" for day in mean_days])
        axes.set_title(str(name), parse_math=False)
    figure.suptitle("The genes of highest time-vary score, in the training patients who died")
    figure.supxlabel("Mean survival time of the bin (days)")
    figure.supylabel("log2(1 + expression)" if model.genes.scale in ("linear", "counts") else "Expression")
    figure.legend(
        handles=[Patch(color=colour, label=source) for source, colour in _COLOURS.items()], loc="outside right upper"
    )
    return figure


def _draw_boxes(axes: Axes, samples: list[np.ndarray], offset: float, colour: str) -> None:
    """Whiskers at fixed percentiles, since the extremes of samples of different sizes can't be compared."""
    axes.boxplot(
        samples,
        positions=np.arange(len(samples)) + offset,
        widths=0.32,
        whis=(5, 95),
        showfliers=False,
        patch_artist=True,
        boxprops={"facecolor": colour},
        medianprops={"color": "black"},
    )
