"""`export`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from survsweep.cli.console import print_message
from survsweep.cli.options import DEFAULT_ROOT, RootOption


def export(
    out: Annotated[Path, typer.Option(help="The directory for config.yaml and model/.")],
    name: Annotated[str | None, typer.Argument(help="The sweep's name. Not needed with --run.")] = None,
    model: Annotated[str | None, typer.Option(help="By default, the best on the inner folds.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Needed if the sweep has several.")] = None,
    run: Annotated[
        str | None, typer.Option("--run", "--run-id", help="An MLflow run's ID. A trial or split gives its config.")
    ] = None,
    register: Annotated[str | None, typer.Option(help="Also register the model in MLflow, under this name.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an unmodified earlier export.")] = False,
    root: RootOption = DEFAULT_ROOT,
) -> None:
    """Export the winning config, and the model fitted on all patients."""
    from survsweep.api import exports

    result = exports.export(name, out, model=model, dataset=dataset, run=run, root=root, force=force, register=register)
    if result.model is None:
        print_message(
            f"Exported the config of this run of {result.job}. Steps that it did not reach have their defaults."
        )
        if not result.failure:
            print_message(f"Fit it on all patients:  survsweep sweep {shlex.quote(str(result.config))}")
    else:
        print_message(f"Exported {result.job.model}, fitted on {result.job.dataset}, to {out}")
        print_message(f"Read how well it does in {result.model / exports.MODEL_CARD_FILE_NAME}")
    if result.registered:
        print_message(f"Registered as {result.registered}")
