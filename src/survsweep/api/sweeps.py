"""Planning and running sweeps."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from copy import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from survsweep.api.messages import print_to_stderr
from survsweep.config import multirun
from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import Override, parse_overrides
from survsweep.config.recipes import dump_settings, format_recipe
from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError
from survsweep.core.root import protect_root
from survsweep.core.sweep_spec import SweepSpec
from survsweep.store.sweeps import DEFAULT_ROOT, Sweep

if TYPE_CHECKING:
    from survsweep.data.dataset import Dataset
    from survsweep.execution.estimate import ResourceEstimate
    from survsweep.report.results import Results

Settings = Mapping[str, Any] | Sequence[str] | Sequence[Override]
"""Values by dotted key, or `key=value` strings as on the command line."""

ProgressMonitor = Callable[[Sweep], AbstractContextManager[Callable[[], None]]]
"""Creates a context manager that is open while a sweep runs. It yields a callback, which is polled."""


def sweep(
    settings: Settings = (),
    recipe: str | Path | None = None,
    *,
    cohort: Dataset | None = None,
    tell: Callable[[str], None] = print_to_stderr,
    watch: ProgressMonitor = lambda sweep: nullcontext(lambda: None),
) -> Results:
    """Start a sweep, or resume the stored sweep with the same name.

    Args:
        settings: Values by dotted key, or `key=value` strings as on the command line.
        recipe: The name or path of a recipe, which `settings` override.
        cohort: A dataset from `cohort_from_frames`, used instead of the `dataset` settings.
        tell: Receives progress and warning messages.
        watch: Monitors the running sweep, as a progress display does.

    Returns:
        The results, which are partial if a job failed.

    Raises:
        InputError: If the settings or data are invalid, or incompatible with the stored sweep.
    """
    spec = _compose_spec(settings, recipe, cohort)
    from survsweep.execution.launchers.base import create_launcher

    # First, so that local workers start up while this process does.
    with closing(create_launcher(spec)) as launcher:
        from survsweep.execution.run import lock_sweep, run_sweep
        from survsweep.report.results import Results

        with lock_sweep(spec, tell, launcher.call_in_worker) as started, watch(started) as poll:
            run_sweep(started, launcher, format_recipe(started.spec), tell, poll)
    return Results(started)


def plan(
    settings: Settings = (), recipe: str | Path | None = None, *, tell: Callable[[str], None] = print_to_stderr
) -> Sweep:
    """Validate the arguments of `sweep`, and return the sweep that it would run. No file is written."""
    spec = _compose_spec(settings, recipe)
    from survsweep.execution.launchers.base import check_launcher
    from survsweep.execution.planning import plan_sweep

    check_launcher(spec)
    return plan_sweep(spec, tell, store_cohorts=False).sweep


def format_config(settings: Settings = (), recipe: str | Path | None = None) -> str:
    """Return the composed settings of `sweep` as the YAML text of a recipe. No data is read."""
    return format_recipe(_compose_spec(settings, recipe), include_runtime=True)


def expand_multirun(settings: Settings = (), recipe: str | Path | None = None) -> list[list[Override]]:
    """Return the settings of one named sweep for each combination of values, as in `seed=0,1`."""
    return multirun.expand_multirun(recipe, parse_settings(settings))


def estimate_resources(planned: Sweep) -> ResourceEstimate | None:
    """Estimate the time and memory of a plan from one timed fit of each model. Returns None if no job remains."""
    from survsweep.execution import estimate

    return estimate.estimate_sweep(planned)


def inspect(settings: Settings = (), recipe: str | Path | None = None) -> dict[str, Dataset]:
    """Load each dataset, and return them by name. Each has a summary in `account`, and excluded IDs in `dropped`.

    A cohort that is read from files is cached under the root, where a sweep finds it.
    """
    spec = _compose_spec(settings, recipe)
    from survsweep.data.load import load_dataset
    from survsweep.data.storage import get_cohort_cache_directory

    has_files = any(source.source != "simulated" for source in spec.datasets)
    cache = get_cohort_cache_directory(spec.root) if has_files and os.access(Path(spec.root).parent, os.W_OK) else None
    with protect_root(spec.root) if cache else nullcontext():
        return {source.label: load_dataset(source, cache) for source in spec.datasets}


def _attach_cohort(spec: SweepSpec, cohort: Dataset) -> SweepSpec:
    """Store `cohort` under the root, where workers and exported configs load it, and make it the sweep's dataset."""
    from survsweep.data.storage import get_cohort_cache_directory, store_dataset

    name = spec.datasets[0].name
    if spec.datasets != [DatasetSpec(source="simulated", name=name)]:
        raise InputError("Pass either `cohort` or dataset settings, not both. Only dataset.name applies to a cohort.")
    with protect_root(spec.root):
        directory = store_dataset(cohort, get_cohort_cache_directory(spec.root)).directory
    return replace(spec, datasets=[DatasetSpec(source="stored", name=name or "cohort", path=str(directory))])


def _find_sweep_to_resume(settings: Settings, recipe: str | Path | None) -> Sweep | None:
    """Return the stored sweep that `settings` name, if they select no dataset and there is no recipe."""
    values = {override.path[0]: override.value for override in parse_settings(settings)}
    if recipe or "dataset" in values or not values.get("name"):
        return None
    if "${" in f"{values['name']}{values.get('root')}":
        values = compose_sweep(None, parse_settings(settings)).model_dump(include={"name", "root"})
    return Sweep.find(Path(str(values.get("root", DEFAULT_ROOT))).expanduser(), str(values["name"]))


def _compose_spec(settings: Settings, recipe: str | Path | None, cohort: Dataset | None = None) -> SweepSpec:
    resumed = _find_sweep_to_resume(settings, recipe) if cohort is None else None
    base, overrides = dump_settings(resumed.spec) if resumed else recipe, parse_settings(settings)
    spec = compose_sweep(base, overrides)
    stored = Sweep.find(Path(spec.root), spec.name) if spec.name else None
    if stored and stored.record.created_by != version("survsweep"):  # its command relied on that release's defaults
        defaults = [Override("search.ensemble_size", stored.spec.search.ensemble_size)]
        spec = compose_sweep(base, [*defaults, *overrides], stored.spec.models)
    if str(spec.search.warm_start).endswith((".yaml", ".yml")):
        path = str(Path(str(spec.search.warm_start)).expanduser().absolute())
        config = stored.spec.warm_start_config if stored and stored.spec.search.warm_start == path else None
        config = config or compose_sweep(path, [Override("plugins", spec.plugins)])
        spec = replace(spec, search=replace(spec.search, warm_start=path), warm_start_config=config)
    return spec if cohort is None else _attach_cohort(spec, cohort)


def parse_settings(settings: Settings) -> list[Override]:
    """Return `settings` as overrides. A mapping's keys may have the prefixes `+` and `~`."""
    if not isinstance(settings, Mapping):
        return [item if isinstance(item, Override) else parse_overrides([item])[0] for item in settings]
    return [
        Override(key.lstrip("+~"), value, key.startswith("+"), key.startswith("~")) for key, value in settings.items()
    ]
