"""The locations of a report's files: the user's path, and each sweep's directory."""

from pathlib import Path
from typing import TYPE_CHECKING

from survsweep.store.files import write_atomically
from survsweep.store.sweeps import Sweep

if TYPE_CHECKING:
    from survsweep.report.page import Report


def get_figures_directory(page: Path) -> Path:
    """Return the directory of the figures of `page`."""
    return page.with_name(f"{page.stem}_figures")


def get_stored_report_path(sweep: Sweep) -> Path:
    """Return the path of the latest report that included `sweep`. MLflow mirrors its directory."""
    return sweep.directory / "report" / "report.html"


def write_report_files(report: Report, page: Path) -> None:
    """Write the figures and then `page`, so that a page never exists without its figures."""
    for name, content in report.figures.items():
        write_atomically(get_figures_directory(page) / name, content, durable=False)
    write_atomically(page, report.html)


def store_report(report: Report, sweep: Sweep) -> None:
    """Replace the report in the directory of `sweep`."""
    write_report_files(report, get_stored_report_path(sweep))
    for file in get_figures_directory(get_stored_report_path(sweep)).glob("[!.]*"):
        if file.name not in report.figures:
            file.unlink(missing_ok=True)
