"""Data goes to standard output and messages to standard error. Neither reads users' text as markup."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from survsweep.api.messages import print_to_stderr

if TYPE_CHECKING:
    import pandas as pd

print_message = print_to_stderr


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, which are never truncated to the terminal's width."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in (lines[0], ["-" * width for width in widths], *lines[1:]):
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def write_csv(table: pd.DataFrame, out: Path | None) -> None:
    """Write `table` to the file `out`, or to standard output if it is None."""
    from survsweep.report.csv_export import format_csv
    from survsweep.store.files import write_atomically

    if out is None:
        sys.stdout.write(format_csv(table))
    elif out.exists() and not out.is_file():  # a pipe or a device, which a rename would replace
        out.write_bytes(format_csv(table).encode())
    else:
        write_atomically(out.resolve(), format_csv(table))
        print_message(f"Wrote {len(table)} row{'s' * (len(table) != 1)} to {out}")
