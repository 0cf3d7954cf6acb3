"""The MLflow UI."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from survsweep.api.messages import print_to_stderr
from survsweep.core.errors import InputError
from survsweep.store.sweeps import DEFAULT_ROOT, Sweep

_STARTUP_TRIAL_SECONDS = 5
# MLflow keeps this choice in the browser's storage, and neither a server setting nor a link can store it.
_MODE_HINT = (
    'If a page looks empty, MLflow has switched to its GenAI mode: click "Model training" at the top left, once.'
)


def serve_ui(
    show: Callable[[str], None],
    name: str | None = None,
    root: str | Path = DEFAULT_ROOT,
    port: int = 5000,
    *,
    on_message: Callable[[str], None] = print_to_stderr,
) -> None:
    """Bring MLflow up to date with the records, and serve its UI until interrupted, unless a server has the runs.

    Args:
        show: Receives the URL of the sweep's runs, as soon as its summary and split runs are written.
        name: The sweep to show. By default the latest is shown, and all sweeps in `root` are brought up to date.
        root: The directory that holds the sweeps.
        port: The port to listen on, at 127.0.0.1.
        on_message: Receives progress messages.
    """
    sweeps = Sweep.list_in_root(root)[::-1] if name is None else [Sweep.open(root, name)]
    if not sweeps:
        raise InputError(f"{root} has no sweeps yet. Run `survsweep sweep` first, or name their directory with --root.")
    from survsweep.config.recipes import format_recipe
    from survsweep.tracking.background import sync_to_mlflow
    from survsweep.tracking.ui import get_server_address, prepare_runs_path, run_ui_server

    def sync_sweeps(selected: list[Sweep], seconds: float) -> list[Sweep]:
        return [sweep for sweep in selected if sync_to_mlflow(sweep, format_recipe(sweep.spec), on_message, seconds)]

    path, root = prepare_runs_path(sweeps[:1]), sweeps[0].root
    backlog = sync_sweeps(sweeps[:1], _STARTUP_TRIAL_SECONDS)
    server = get_server_address(root)
    with nullcontext((server, None)) if server else run_ui_server(root, port) as (address, process):
        show(address + path)
        on_message(_MODE_HINT)
        if process:
            on_message("The UI is running. Press Ctrl-C to stop it.")
        backlog += sync_sweeps(sweeps[1:], 0)
        if len(sweeps) > 1:
            on_message(f"To compare the sweeps, open {address}{prepare_runs_path(sweeps)}")
        for sweep in backlog:
            on_message(f"Logging the remaining trials of '{sweep.name}'...")
            sync_to_mlflow(sweep, format_recipe(sweep.spec), on_message)
        if backlog:
            on_message("MLflow has every trial. Reload the page to see them.")
        if process:
            process.wait()
