"""The HTML report."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from survsweep.api import queries
from survsweep.api.messages import print_to_stderr
from survsweep.api.report_files import check_report, replace_report
from survsweep.core.errors import InputError
from survsweep.report.files import store_report
from survsweep.store.sweeps import DEFAULT_ROOT

if TYPE_CHECKING:
    from survsweep.report.page import Report


def write_report(
    names: str | Sequence[str],
    out: str | Path,
    root: str | Path = DEFAULT_ROOT,
    *,
    force: bool = False,
    tell: Callable[[str], None] = print_to_stderr,
) -> Report:
    """Write one HTML page on the sweeps, and log it to MLflow.

    Args:
        names: The name of one sweep, or several.
        out: The page's path. Its figures go to `<stem>_figures/` beside it. An edited figure is never replaced.
        root: The directory that holds the sweeps.
        force: Whether to replace a file at `out` that is not an unmodified report.
        tell: Receives each message.
    """
    out = Path(out)
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise InputError(f"The report is an HTML file, so it can't be {out}. Give a name such as report.html.")
    check_report(out, force)
    sweeps = [queries.results(name, root) for name in dict.fromkeys([names] if isinstance(names, str) else names)]
    if not sweeps:
        raise InputError("Name at least one sweep to report on.")
    for results in sweeps:
        if not results.finished:
            raise InputError(f"No job of the sweep '{results.sweep.name}' has finished. `survsweep status` says why.")
    from survsweep.report.page import build_report

    report = build_report(sweeps)
    replace_report(report, out, force)
    from survsweep.tracking.report_run import mirror_report

    for results in sweeps:
        try:
            store_report(report, results.sweep)
            mirror_report(results.sweep)
        except Exception as error:  # such as a read-only root or an unreachable server
            tell(f"The report is written, but MLflow has no copy for '{results.sweep.name}'. ({str(error)[:300]})")
    return report
