"""`status`, `results` and `ui`."""

from typing import Annotated, Literal

import typer

from survsweep.cli.console import print_message, print_table, write_csv
from survsweep.cli.options import DEFAULT_ROOT, NameArgument, RootOption

OptionalName = Annotated[str | None, typer.Argument(help="A sweep's name.")]


ResultTable = Literal["scores", "trials", "predictions", "importance", "pareto"]


def status(name: OptionalName = None, root: RootOption = DEFAULT_ROOT) -> None:
    """List the sweeps, with their progress and failures."""
    from survsweep.api import queries

    if not (sweeps := queries.status(name, root)):
        print_message(f"{root} has no sweeps yet.")
        return
    print_table(
        ["sweep", "state", "jobs finished", "jobs failed", "trials", "datasets", "models"],
        (
            [
                *(state.sweep.name, state.state, f"{state.jobs['finished']} of {state.jobs.total()}"),
                *(state.jobs["failed"], state.trials, ",".join(state.sweep.record.datasets)),
                ",".join(model.name for model in state.sweep.spec.models),
            ]
            for state in sweeps
        ),
    )
    for state in sweeps:
        for job, failure in state.failures.items():
            print(f"Failed: {state.sweep.name}: {job}: {failure.reason}")
        for trace in dict.fromkeys(failure.traceback for failure in state.failures.values()):
            if name and trace:
                print_message(trace)


def results(
    name: NameArgument,
    csv: Annotated[ResultTable | None, typer.Option(help="Print this table as CSV instead of the summary.")] = None,
    root: RootOption = DEFAULT_ROOT,
) -> None:
    """Show a sweep's scores."""
    from survsweep.api import queries
    from survsweep.cli.summaries import print_results
    from survsweep.report.sections.cautions import list_cautions

    sweep_results = queries.results(name, root)
    if csv is None:
        print_results(sweep_results)
    else:
        write_csv(getattr(sweep_results, csv)(), None)
        for caution in list_cautions(sweep_results):
            print_message(caution)


def ui(
    name: OptionalName = None,
    root: RootOption = DEFAULT_ROOT,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to serve on, for this machine only.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Open the MLflow UI on a sweep's runs; by default, the latest's."""
    import webbrowser

    from survsweep.api import mlflow_ui

    def show_address(address: str) -> None:
        print(address, flush=True)
        if browser:
            webbrowser.open(address)

    mlflow_ui.serve_ui(show_address, name, root, port)
