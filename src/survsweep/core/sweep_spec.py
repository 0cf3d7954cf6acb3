"""All the settings of a sweep. Their defaults are in conf/."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import suggest_name
from survsweep.core.metrics import FEATURE_COUNT, Direction, get_metrics
from survsweep.core.model_spec import ModelSpec, TaskName
from survsweep.core.spec import Spec
from survsweep.core.targets import TargetSpec
from survsweep.core.tasks import TASKS

MAX_NAME_LENGTH = 80
_LAUNCHER_KEYS = {
    "local": (),
    "slurm": ("partition", "account", "minutes", "memory_gb", "gpus", "options", "setup"),
    "ray": ("address", "memory_gb", "gpus"),
}


SAMPLER_NAMES = {
    "tpe": "optuna.samplers.TPESampler",
    "gp": "optuna.samplers.GPSampler",
    "random": "optuna.samplers.RandomSampler",
    "grid": "optuna.samplers.GridSampler",
    "none": None,
}


class SearchSpec(Spec):
    """The `search` section: how each job searches its hyperparameters."""

    sampler: TargetSpec | None
    """An Optuna sampler, or a key of `SAMPLER_NAMES`. None fits the defaults, without inner folds."""
    pruner: TargetSpec = TargetSpec(_target_="survsweep.search.pruning.FoldPruner")
    mode: Literal["staged", "joint"]
    trials: PositiveInt
    minutes: PositiveFloat | None = None
    objective: str | list[str] | None = None
    ensemble_size: PositiveInt = 1
    """The maximum number of trials that the model is built from."""
    parallel_trials: Annotated[int, Field(ge=1, le=1000)] = 1
    warm_start: str | None = None
    """The name of a sweep in the same root, or the path of a config."""
    prune: bool
    grid_levels: Annotated[int, Field(ge=2)]

    @property
    def sampler_name(self) -> str:
        target = self.sampler and self.sampler.target
        return next((name for name, path in SAMPLER_NAMES.items() if path == target), str(target).rpartition(".")[2])

    def get_objectives(self, task: TaskName) -> dict[str, Direction]:
        """Return the direction of each objective of the last stage, by name. The first is a metric of the task."""
        names = [self.objective] if isinstance(self.objective, str) else self.objective or [TASKS[task].primary_metric]
        directions = {name: metric.direction for name, metric in get_metrics(task).items() if metric.direction}
        if TASKS[task].predicts_risk and set(names) != {FEATURE_COUNT}:
            directions[FEATURE_COUNT] = "minimize"
        for name in names:
            if name not in directions:
                raise ValueError(f"search.objective can't be {name!r}. {suggest_name(name, directions)}")
        return {name: directions[name] for name in sorted(names, key=lambda name: name == FEATURE_COUNT)}

    @field_validator("sampler", mode="before")
    @classmethod
    def _expand_sampler_name(cls, value: object) -> object:
        if isinstance(value, str) and value not in SAMPLER_NAMES:
            raise ValueError(f"there is no sampler {value!r}. {suggest_name(value, SAMPLER_NAMES)}")
        return SAMPLER_NAMES[value] and {"_target_": SAMPLER_NAMES[value]} if isinstance(value, str) else value


class EvaluationSpec(Spec):
    """The `evaluation` section: outer splits, inner folds and the reference model."""

    splits: NonNegativeInt | None = None
    splits_file: str | None = None
    test_share: Annotated[float, Field(gt=0, lt=1)]
    folds: Annotated[int, Field(ge=2)]
    final: bool
    yardstick: str | None = None
    shuffle_outcomes: bool
    design: Literal["extrapolation", "interpolation"]

    @model_validator(mode="after")
    def _check_job_count(self) -> Self:
        if self.splits == 0 and not self.final:
            raise ValueError("splits=0 with final=false leaves nothing to run")
        return self


class LauncherSpec(Spec):
    """The `launcher` section: where jobs run, and the resources of each."""

    kind: Literal["local", "slurm", "ray"]
    address: str | None = None
    partition: str | None = None
    account: str | None = None
    minutes: PositiveInt | None = None
    memory_gb: PositiveFloat | None = None
    gpus: Annotated[float, Field(ge=0)] | None = None
    options: dict[str, str | Literal[True]] = Field(default={})
    setup: list[str] = Field(default=[])

    @model_validator(mode="after")
    def _check_launcher_fields(self) -> Self:
        for key in self.model_dump(exclude_defaults=True).keys() - {"kind", *_LAUNCHER_KEYS[self.kind]}:
            kinds = " or ".join(f"launcher={kind}" for kind, keys in _LAUNCHER_KEYS.items() if key in keys)
            raise ValueError(f"{key} needs {kinds}")
        return self


class SweepSpec(Spec):
    """All settings of a sweep, composed and validated."""

    name: Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)] | None = None
    root: str
    seed: NonNegativeInt
    workers: PositiveInt | None = None
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
    precision: Literal["auto", "float32", "bfloat16"]
    plugins: str | None = None
    datasets: Annotated[list[DatasetSpec], Field(min_length=1)]
    models: Annotated[list[ModelSpec], Field(min_length=1)]
    added_reference_model: str | None = None
    """The name of the reference model, if it was appended to `models` and not requested."""
    optional_blocks: list[str] = Field(default=[], exclude=True)
    """Blocks that have settings in an exported config or a resumed sweep, and that the datasets may therefore lack."""
    search: SearchSpec
    warm_start_config: SweepSpec | None = None
    """The composed config that `search.warm_start` names, if it names one."""
    evaluation: EvaluationSpec
    launcher: LauncherSpec
    trainer: dict[str, Any] = Field(default={})
    """Keyword arguments of the Lightning Trainer that fits every network."""

    @property
    def task(self) -> TaskName:
        return self.models[0].task

    @property
    def objective(self) -> str:
        return next(iter(self.search.get_objectives(self.task)))

    @property
    def direction(self) -> Direction:
        return self.search.get_objectives(self.task)[self.objective]

    def get_model(self, name: str) -> ModelSpec:
        """Return the model `name`, which must be in `models`."""
        return next(model for model in self.models if model.name == name)

    @model_validator(mode="after")
    def _check_models_are_comparable(self) -> Self:
        if len({model.task for model in self.models}) > 1:
            raise ValueError("Risk models and generative models have different metrics: run them in separate sweeps")
        self.search.get_objectives(self.task)
        for group, names in (
            ("model", [model.name for model in self.models]),
            ("dataset", [dataset.label for dataset in self.datasets]),
        ):
            if duplicates := {name for name in names if names.count(name) > 1}:
                raise ValueError(f"Two {group}s are named '{duplicates.pop()}': set a distinct {group}.name for each")
        return self
