"""The public interface of an exported model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from survsweep.api.messages import print_to_stderr
from survsweep.api.overwrite_checks import Manifest
from survsweep.core.errors import InputError
from survsweep.inference.generation import GenerativeModel, generate_patients
from survsweep.inference.input_validation import NewPatients
from survsweep.inference.markers import SMALL_DISTANCE, rank_markers
from survsweep.inference.risk_model import DataSource, RiskModel, Times
from survsweep.store.bundle import Bundle, load_bundle
from survsweep.store.training_patients import find_training_patients

if TYPE_CHECKING:
    from survsweep.inference.attribution import Explanation, ProgressCallback
    from survsweep.inference.validation import Validation


class Model:
    """A risk model can `predict`, `validate` and `explain`; a generative one can `generate` and give `markers`.

    `data` is a directory or table in any format that a sweep reads; or DataFrames by name, as in
    `{"expression": ..., "clinical": ..., "survival": ...}`; or the result of `read`.
    """

    def __init__(self, bundle: Bundle, on_message: Callable[[str], None] = print_to_stderr) -> None:
        self.bundle, self._on_message = bundle, on_message

    def __repr__(self) -> str:
        return f"<{self.bundle.record.task} model {self.bundle.record.name} from {self.bundle.directory}>"

    @cached_property
    def _risk_model(self) -> RiskModel:
        return RiskModel(self.bundle)

    @property
    def features(self) -> dict[str, list[str]]:
        """The features that the risk depends on, by block."""
        return {block: names.tolist() for block, names in self._risk_model.features.items()}

    def read(
        self, data: DataSource | NewPatients, *, other_platform: bool = False, settings: Mapping[str, Any] | None = None
    ) -> NewPatients:
        """Read and validate patients once, for several calls. Missing values are reported as messages.

        Args:
            data: See the class.
            other_platform: Rescale each feature by its ranks among these patients, and allow more missing features.
            settings: Dataset settings, as in `{"time_unit": "months"}`.
        """
        if isinstance(data, NewPatients):
            if data.training_statistics is not self.bundle.training_statistics or other_platform or settings:
                raise InputError("These patients were read by another model, or with other settings. Read them again.")
            return data
        patients = self._risk_model.read_patients(data, other_platform, settings)
        for note in patients.notes:
            self._on_message(note)
        return patients

    def predict(
        self, data: DataSource | NewPatients, *, times: Times = None, other_platform: bool = False
    ) -> pd.DataFrame:
        """Return one row per scored patient. See `read` for `data` and `other_platform`.

        The columns include `sample`, `risk` (a log hazard ratio; higher is worse), `risk_group`, and the survival
        probability at each of `times` (days; by default 1, 3 and 5 years).
        """
        return self._risk_model.predict(self.read(data, other_platform=other_platform), times)

    def validate(
        self,
        data: DataSource | NewPatients,
        *,
        times: Times = None,
        other_platform: bool = False,
        plot: str | Path | None = None,
        force: bool = False,
    ) -> Validation:
        """Return the C-index and Brier scores of the patients who were not in training. See also `predict`.

        Args:
            plot: The file for the risk groups' Kaplan-Meier curves.
            force: Replace `plot` even if it is not an unmodified plot of an earlier validation.
        """
        from survsweep.inference.validation import validate_model

        validation = validate_model(self._risk_model, self.read(data, other_platform=other_platform), times)
        for note in validation.notes:
            self._on_message(note)
        if plot:
            from survsweep.report.figures.model_figures import draw_validation

            with _replace_plot(Path(plot), "predict", force):
                draw_validation(validation, Path(plot))
        return validation

    def explain(
        self,
        data: DataSource | NewPatients,
        *,
        samples: Sequence[str] | None = None,
        other_platform: bool = False,
        plot: str | Path | None = None,
        force: bool = False,
        on_progress: ProgressCallback | None = None,
    ) -> Explanation:
        """Attribute risks to features, in log hazard ratio units. See `read` for `data` and `other_platform`.

        Args:
            samples: The IDs of the patients to explain; by default, all.
            plot: The file for a chart of the most important features.
            force: Replace `plot` even if it is not an unmodified plot of an earlier explanation.
            on_progress: Receives the completed fraction and a description.
        """
        from survsweep.inference.attribution import explain_risks

        if plot:  # before the computation, which can take minutes
            Manifest.open_beside(Path(plot), "explain").check_replaceable(Path(plot), force)
        sample_ids = [samples] if isinstance(samples, str) else None if samples is None else list(samples)
        explanation = explain_risks(
            self._risk_model, self.read(data, other_platform=other_platform), sample_ids, on_progress
        )
        if plot:
            from survsweep.report.figures.model_figures import draw_explanation

            with _replace_plot(Path(plot), "explain", force):
                draw_explanation(explanation, Path(plot))
        return explanation

    def generate(self, time: float, count: int, *, seed: int = 0) -> pd.DataFrame:
        """Return `count` patients who survive `time` days: `sample`, then each gene on the scale of the input."""
        model = GenerativeModel.from_pipeline(self.bundle.pipeline)
        table, max_days = generate_patients(model, time, count, seed), model.generator.longest_days
        if max_days is None:
            self._on_message("This model ignores survival time: it gives the same patients for every time.")
        elif time > max_days:
            self._on_message(f"This is extrapolation: the last death in training was at {max_days:,.0f} days.")
        return table

    def markers(self, *, pairs: bool = False, until: float | None = None, seed: int = 0) -> pd.DataFrame:
        """Return the genes, or pairs of genes, ranked by their change between day 0 and day `until`."""
        table = rank_markers(GenerativeModel.from_pipeline(self.bundle.pipeline), pairs=pairs, until=until, seed=seed)
        flagged = table["distance"][table["is_marker"]]
        if small_count := int((flagged < SMALL_DISTANCE).sum()):
            self._on_message(
                f"Markers that hardly change, with a distance under {SMALL_DISTANCE} standard deviations: "
                f"{small_count} of {len(flagged)}. `is_marker` depends only on ranks, so check `distance`."
            )
        return table


@contextmanager
def _replace_plot(path: Path, command: str, force: bool) -> Iterator[None]:
    manifest = Manifest.open_beside(path, command)
    manifest.check_replaceable(path, force)
    yield
    manifest.record_files([path])


def load_model(
    folder: str | Path,
    *,
    plugins: str | Path | None = None,
    root: str | Path | None = None,
    tell: Callable[[str], None] = print_to_stderr,
) -> Model:
    """Load an exported model.

    Args:
        folder: The `model/` directory, or the export that contains it.
        plugins: The directory of user-defined steps.
        root: The root of the sweep that fitted the model, which holds the hashes of its training patients. Needed
            only if it is not `./mlruns` and has moved relative to the model since the export.
        tell: Receives the model's messages.
    """
    bundle = load_bundle(Path(folder).expanduser(), plugins)
    if bundle.training_statistics and not bundle.training_patients:
        hashes = find_training_patients(bundle.directory, None if root is None else Path(root).expanduser())
        bundle = replace(bundle, training_patients=hashes)
    return Model(bundle, tell)
