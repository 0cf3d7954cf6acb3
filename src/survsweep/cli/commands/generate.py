"""`generate` and `markers`."""

from typing import Annotated

import typer

from survsweep.cli.options import ForceOption, ModelArgument, OutputOption, PluginsOption
from survsweep.cli.output_files import OutputFiles

SeedOption = Annotated[int, typer.Option(min=0, max=2**31, help="The same seed gives the same draws.")]


def generate(
    model: ModelArgument,
    time: Annotated[float, typer.Option(metavar="DAYS", help="The patients' survival time.")],
    count: Annotated[int, typer.Option(help="How many patients.")] = 100,
    out: OutputOption = None,
    seed: SeedOption = 0,
    force: ForceOption = False,
    plugins: PluginsOption = None,
) -> None:
    """Generate the gene expression of patients who survive this long."""
    outputs = OutputFiles("generate", out, force)
    from survsweep.api.models import load_model

    outputs.write_table(load_model(model, plugins=plugins).generate(time, count, seed=seed))


def markers(
    model: ModelArgument,
    out: OutputOption = None,
    pairs: Annotated[bool, typer.Option("--pairs", help="Rank pairs of genes instead of single genes.")] = False,
    until: Annotated[
        float | None, typer.Option(metavar="DAYS", help="Where the time bins end; by default, at the last death.")
    ] = None,
    seed: SeedOption = 0,
    force: ForceOption = False,
    plugins: PluginsOption = None,
) -> None:
    """Rank genes by how their generated distribution changes with survival time."""
    outputs = OutputFiles("markers", out, force)
    from survsweep.api.models import load_model

    outputs.write_table(load_model(model, plugins=plugins).markers(pairs=pairs, until=until, seed=seed))
