"""Keeps MLflow up to date from one thread while a sweep runs. No failure of MLflow stops the sweep."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from survsweep.store.sweeps import Sweep

_SYNC_SECONDS, _RETRY_SECONDS = 1, 5
_NOTICE_TIMEOUT_SECONDS, _EXIT_TIMEOUT_SECONDS = 10, 20
"""After the last job, the command waits for the first, prints a notice, and then waits for the second."""
_LOCK_FILE_NAME = "mirror.lock"
_CATCH_UP = "Run the same command again, or `survsweep ui`, to catch up."


@contextmanager
def mirror_in_background(sweep: Sweep, config: str, on_message: Callable[[str], None]) -> Iterator[None]:
    """Mirror `sweep` while the block runs, and for up to 30 seconds after it ends without an exception.

    Args:
        sweep: The running sweep.
        config: The sweep as a YAML recipe.
        on_message: Receives a message if MLflow is behind.
    """
    ended, cancelled, stopped = threading.Event(), threading.Event(), threading.Event()
    connecting = threading.Lock()

    def run_sync_loop() -> None:
        with connecting:  # on a busy machine, this can outlast a short sweep
            from survsweep.tracking.database import create_client
            from survsweep.tracking.mirror import Mirror

        mirror, has_warned = None, False
        while mirror or not cancelled.is_set():
            is_last, is_new, is_complete = ended.is_set(), mirror is None, True
            try:
                if mirror is None:
                    with connecting:
                        create_client(sweep.root)
                    mirror = Mirror(sweep, config, cancelled.is_set)
                if is_last:
                    mirror.sync_runs()
                    return
                mirror.sync_jobs()
                is_complete = mirror.sync_trials(_create_timer(_SYNC_SECONDS))
            except Exception as error:
                if cancelled.is_set():
                    return
                if is_last and is_new:
                    on_message(_format_sync_warning(_CATCH_UP, error))
                    return
                if not (has_warned or is_last):
                    on_message(_format_sync_warning("It will catch up.", error))
                mirror, has_warned = None, True
            if is_complete:
                ended.wait(_SYNC_SECONDS if mirror else _RETRY_SECONDS)

    def sync_with_lock() -> None:
        try:
            with FileLock(sweep.directory / _LOCK_FILE_NAME):
                run_sync_loop()
        except OSError as error:
            on_message(_format_sync_warning(_CATCH_UP, error))
        finally:
            stopped.set()

    threading.Thread(target=sync_with_lock, daemon=True).start()
    try:
        yield
        ended.set()
        if not stopped.wait(_NOTICE_TIMEOUT_SECONDS):
            on_message("Every job has ended, and MLflow is catching up. Ctrl-C loses nothing.")
            with connecting:
                pass
            if not stopped.wait(_EXIT_TIMEOUT_SECONDS):
                on_message(_format_sync_warning(_CATCH_UP))
    finally:
        cancelled.set()
        ended.set()
        stopped.wait(_RETRY_SECONDS)


def sync_to_mlflow(
    sweep: Sweep, config: str, on_message: Callable[[str], None], trial_timeout_seconds: float = math.inf
) -> bool:
    """Bring MLflow up to date from the records of `sweep`, unless it is running and so does that itself.

    Args:
        sweep: The sweep to mirror.
        config: The sweep as a YAML recipe.
        on_message: Receives a message if MLflow fails.
        trial_timeout_seconds: The time after which no more trials are written. Summary and split runs always are.

    Returns:
        Whether trials are left to write because of the timeout.
    """
    from survsweep.tracking.mirror import Mirror

    try:
        with FileLock(sweep.directory / _LOCK_FILE_NAME, blocking=False):
            return not Mirror(sweep, config).sync_runs(_create_timer(trial_timeout_seconds))
    except Timeout:
        pass
    except Exception as error:
        on_message(_format_sync_warning(f"The sweep is '{sweep.name}'.", error))
    return False


def _create_timer(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() >= deadline


def _format_sync_warning(remedy: str, error: Exception | None = None) -> str:
    return f"MLflow is behind, but no result is lost. {remedy}" + (f" ({str(error)[:300]})" if error else "")
