"""The table and the plot that a model's commands write."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from survsweep.api.overwrite_checks import Manifest
from survsweep.cli.console import print_message, write_csv
from survsweep.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")


@dataclass(frozen=True)
class OutputFiles:
    """The paths from `--out` and `--plot`. Without `force`, only unmodified outputs of `command` are replaced.

    Creating it raises InputError if the table can't be written, so that a command fails before its slow work.
    """

    command: str
    table: Path | None
    force: bool
    named_plot: Path | None = None

    def __post_init__(self) -> None:
        self._check_table()

    @property
    def plot(self) -> Path | None:
        """By default beside the table, unless that goes to a pipe or a device."""
        if self.named_plot or not self.table or (self.table.exists() and not self.table.is_file()):
            return self.named_plot
        return self.table.with_suffix(".png")

    def _check_table(self) -> None:
        """Raise InputError for an unsupported suffix, or if the table's file must not be replaced."""
        if self.named_plot and self.named_plot.suffix.lower() not in _PLOT_SUFFIXES:
            raise InputError(f"--plot {self.named_plot} must end in .png, .svg or .pdf.")
        if self.table:
            if self.table.suffix.lower() in (*_SPREADSHEET_SUFFIXES, *_PLOT_SUFFIXES):
                raise InputError(f"--out {self.table} must name a CSV file, as in --out {self.table.stem}.csv.")
            # A symbolic link is written through.
            table = self.table.resolve() if self.table.is_symlink() else self.table
            Manifest.open_beside(table, self.command).check_replaceable(table, self.force)

    def check_plot(self) -> None:
        """Raise InputError if the plot's file must not be replaced."""
        if self.plot:
            Manifest.open_beside(self.plot, self.command).check_replaceable(self.plot, self.force)

    def write_table(self, table: pd.DataFrame) -> None:
        """Write `table` as CSV to its file, or else to standard output."""
        self._check_table()  # again, since computing the table takes time
        write_csv(table, self.table)
        if self.table and self.table.is_file():
            Manifest.open_beside(file := self.table.resolve(), self.command).record_files([file])

    def remove_stale_plot(self) -> None:
        """Remove the unmodified plot of an earlier run, when this run draws none."""
        if self.plot and (manifest := Manifest.open_beside(self.plot, self.command)).is_unmodified(self.plot):
            self.plot.unlink()
            manifest.path.unlink()
            print_message(f"Removed {self.plot}, which showed an earlier run's patients.")
