"""A running sweep's progress: a bar in a terminal, or a periodic line in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from survsweep.api.progress_forecast import ProgressForecast
from survsweep.cli.console import print_message
from survsweep.cli.progress_bar import open_progress_bar
from survsweep.cli.summaries import print_dataset_summaries
from survsweep.store.sweeps import Sweep


@contextmanager
def show_progress(sweep: Sweep) -> Iterator[Callable[[], None]]:
    """Print the sweep's datasets, and yield a function that refreshes the progress display."""
    print_dataset_summaries(sweep)
    print_message(f"Sweep '{sweep.name}', stored in {sweep.root}")
    get_forecast = cache(lambda: ProgressForecast(sweep))  # created late, after failure records are cleared
    with open_progress_bar() as update_bar:
        try:
            yield lambda: update_bar(*get_forecast().update_progress())
        except KeyboardInterrupt, SystemExit:
            print_message("Interrupted. No finished trial is lost: run the same command to resume.")
            raise
