import gc
import os
from pathlib import Path

import pytest

# As in the command: frequent collections would traverse the objects of torch and MLflow again and again.
gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def shared():
    """The directory of real cohorts, splits and portal files, which is not part of the project."""
    directory = os.environ.get("SURVSWEEP_REFERENCE_DATA")
    if not directory:
        pytest.skip("SURVSWEEP_REFERENCE_DATA is not set")
    return Path(directory)


@pytest.fixture(autouse=True, scope="session")
def _local_tracking():
    """A developer's team server must never get a test's runs."""
    os.environ.pop("MLFLOW_TRACKING_URI", None)
