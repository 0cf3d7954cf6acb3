"""`report`."""

from pathlib import Path
from typing import Annotated

import typer

from survsweep.cli.console import print_message
from survsweep.cli.options import DEFAULT_ROOT, ForceOption, RootOption


def report(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="One sweep or several.")],
    out: Annotated[Path, typer.Option(help="The HTML file. Its figures go in a directory beside it.")],
    force: ForceOption = False,
    root: RootOption = DEFAULT_ROOT,
) -> None:
    """Write one page that says which model is better, and log it to MLflow."""
    from survsweep.api import reports
    from survsweep.report.files import get_figures_directory

    rendered = reports.write_report(names, out, root, force=force)
    print("\n".join(rendered.verdicts))
    for caution in rendered.cautions:
        print_message(caution)
    print_message(f"Wrote {out}" + (f", and its figures to {get_figures_directory(out)}" if rendered.figures else ""))
