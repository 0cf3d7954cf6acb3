"""Shows a long computation's progress: a bar in a terminal, and a periodic line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from survsweep.cli.console import print_message

LOG_INTERVAL_SECONDS = 20


@contextmanager
def open_progress_bar(transient: bool = False) -> Iterator[Callable[[float, str], None]]:
    """Yield a callback that takes the completed fraction and a description. `transient` erases the bar at the end."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    console, log_time = Console(stderr=True), time.monotonic()
    columns = (BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=console, transient=transient, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=1)

        def update_progress(fraction: float, description: str) -> None:
            nonlocal log_time
            bar.update(task, completed=fraction, description=description)
            if not console.is_terminal and time.monotonic() - log_time > LOG_INTERVAL_SECONDS:
                print_message(f"{fraction:.0%}: {description}")
                log_time = time.monotonic()

        yield update_progress
