"""`delete`."""

import sys
from typing import Annotated

import typer

from survsweep.cli.console import print_message
from survsweep.cli.options import DEFAULT_ROOT, NameArgument, RootOption


def delete(
    name: NameArgument,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Don't ask for confirmation in a terminal.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Also delete the sweep's registered model versions.")] = False,
    root: RootOption = DEFAULT_ROOT,
) -> None:
    """Permanently remove a sweep, its MLflow runs, and cohorts that no other sweep uses."""
    from survsweep.api import deletion
    from survsweep.store.sweeps import Sweep

    if not yes and sys.stdin and sys.stdin.isatty() and Sweep.find(root.expanduser(), name):
        typer.confirm(f"Permanently delete the sweep '{name}' in {root}?", abort=True, err=True)
    deleted = deletion.delete(name, root, force=force)
    print_message(f"Deleted the sweep '{name}'.")
    for cohort in deleted.cohorts:
        print_message(f"Deleted the cohort {cohort}, which no other sweep uses.")
