"""The `survsweep` command. Commands import what they need when they run, so that help and status are instant."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from survsweep.cli.commands import delete, export, generate, predict, report, status, sweep
from survsweep.core.errors import FitError, InputError

app = typer.Typer(
    help="Leak-proof, fast hyperparameter search for multi-omics cancer survival models.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command(epilog=sweep.format_help_epilog())(sweep.sweep)
for command in (
    sweep.inspect,
    status.status,
    status.results,
    report.report,
    status.ui,
    export.export,
    predict.predict,
    predict.explain,
    generate.generate,
    generate.markers,
    delete.delete,
):
    app.command()(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"survsweep {version('survsweep')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _skip_final_collection() -> None:
    # Triton, which torch imports for training, prints a leak report for each object that is not collected.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    # Garbage collection of torch's and MLflow's objects, during import and at exit, takes as long as the imports.
    gc.set_threshold(100_000)
    atexit.register(_skip_final_collection)
    # Raise SystemExit, so that context managers stop workers and servers.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (InputError, FitError) as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        reason = f"{error.filename}: {os.strerror(error.errno)}." if error.filename and error.errno else error
        sys.exit(f"Error: {reason}")
