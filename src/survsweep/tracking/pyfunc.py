"""Makes an exported model's directory an MLflow pyfunc model too, without a second copy of its weights."""

import json
import shutil
import warnings
from importlib.metadata import distribution, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.pyfunc import PythonModel, save_model
from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

from survsweep.core.errors import InputError
from survsweep.core.tasks import TASKS
from survsweep.data.formats.lines import format_cell
from survsweep.inference.batches import get_batch_columns
from survsweep.inference.generation import GenerativeModel, generate_patients
from survsweep.inference.risk_model import RiskModel, format_survival_column
from survsweep.store.bundle import Bundle, load_bundle

SCRIPT = "mlflow_model.py"
# Exported models hold this text, so the module and the classes that it names must keep their names.
_SOURCE = '''"""MLflow's way into this model. survsweep itself never runs this file."""

from pathlib import Path

from mlflow.models import set_model

from survsweep.tracking.pyfunc import {served}

set_model({served}(Path(__file__).parent))
'''
_LIBRARIES = ("mlflow", "numpy", "pandas", "pyarrow", "pydantic", "safetensors", "torch")


class _ServedModel(PythonModel):
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def predict_rows(self, table: pd.DataFrame, params: dict[str, Any]) -> pd.DataFrame:
        """Return one output row for each row of `table`, in the same order."""
        raise NotImplementedError

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        """Return `predict_rows` with the index of `model_input`. Invalid input gives HTTP status 400."""
        try:
            return self.predict_rows(model_input, params or {}).set_axis(model_input.index)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


class ServedRisks(_ServedModel):
    """Serves a risk model. A higher risk means a shorter survival.

    The input has the covariates, and a column `block:feature` for each feature. An unscored patient's row is empty.
    """

    def load_context(self, context: Any) -> None:
        self._model = RiskModel(load_bundle(self._directory))

    def predict_rows(self, table: pd.DataFrame, params: dict[str, Any]) -> pd.DataFrame:
        # Rows are numbered, since sample IDs can be missing or repeated.
        rows = pd.Index([f"row {number}" for number in range(1, len(table) + 1)], name="sample")
        table, frames = table.set_axis(rows), {}
        for block, names in self._model.input_features.items():
            values = table[table.columns.intersection([f"{block}:{name}" for name in names])]
            if values.notna().any(axis=None):
                frames[block] = values.set_axis(values.columns.str.removeprefix(f"{block}:"), axis=1)
        if len(covariates := table.columns.intersection(_list_clinical_columns(self._model.bundle))):
            frames["clinical"] = table[covariates]
        if not frames:
            raise InputError("No column has a name from the model's signature.")
        patients = self._model.read_patients(frames, params.get("other_platform", False))
        predictions = self._model.predict(patients).set_index("sample").reindex(rows)
        predictions = predictions.drop(columns="in_training", errors="ignore").astype({"missing_features": float})
        predictions.insert(0, "sample", [format_cell(name) for name in table.get("sample", rows)])
        return predictions

    @staticmethod
    def build_signature(bundle: Bundle) -> ModelSignature:
        """Return the input and output schema. `sample` is a string, so that a CSV's `0042` is not parsed as 42.

        Covariates may be of any type, since a stage can be 3 or `Stage IIIC`. So may features, since MLflow
        rejects an int64 column for a `double`.
        """
        model = RiskModel(bundle)
        features = [f"{block}:{name}" for block, names in model.input_features.items() for name in names]
        inputs = [ColSpec("string", "sample", required=False)]
        inputs += [ColSpec(AnyType(), name, required=False) for name in (*_list_clinical_columns(bundle), *features)]
        survival_columns = map(format_survival_column, model.resolve_days(None))
        outputs = [ColSpec("string", "sample"), ColSpec("double", "risk"), ColSpec("string", "risk_group")]
        outputs += [ColSpec("double", name) for name in (*survival_columns, "median_survival_days", "missing_features")]
        params = ParamSchema([ParamSpec("other_platform", "boolean", False)])
        return ModelSignature(Schema(list(inputs)), Schema(list(outputs)), params)


class ServedGenerator(_ServedModel):
    """Serves a generator: one synthetic patient for each row of the input column `time`, in days."""

    def load_context(self, context: Any) -> None:
        self._model = GenerativeModel.from_pipeline(load_bundle(self._directory).pipeline)

    def predict_rows(self, table: pd.DataFrame, params: dict[str, Any]) -> pd.DataFrame:
        seed, days = params.get("seed", 0), pd.to_numeric(table["time"], errors="coerce").to_numpy(float)
        if len(invalid := table["time"][np.isnan(days)]):
            raise InputError(f"time must be a number of days, not '{invalid.iloc[0]}'.")
        tables = [
            generate_patients(self._model, time, len(rows := np.flatnonzero(days == time)), seed)
            .iloc[:, 1:]
            .set_axis(rows)
            for time in np.unique(days)
        ]
        return pd.concat(tables).sort_index().astype(float)

    @staticmethod
    def build_signature(bundle: Bundle) -> ModelSignature:
        genes = [
            ColSpec("double", name) for name in GenerativeModel.from_pipeline(bundle.pipeline).genes.names.tolist()
        ]
        params = ParamSchema([ParamSpec("seed", "long", 0)])
        return ModelSignature(Schema([ColSpec(AnyType(), "time")]), Schema(list(genes)), params)


def _list_clinical_columns(bundle: Bundle) -> list[str]:
    return list(dict.fromkeys([*bundle.record.covariates, *get_batch_columns(bundle.pipeline)]))


def add_pyfunc(bundle: Bundle) -> None:
    """Write `MLmodel`, the loader script and the environment files to `bundle.directory`."""
    served = ServedRisks if TASKS[bundle.record.task].predicts_risk else ServedGenerator
    with TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        script, saved = Path(name, SCRIPT), Path(name, "saved")
        script.write_text(_SOURCE.format(served=served.__name__))
        signature = served.build_signature(bundle)
        save_model(str(saved), python_model=str(script), signature=signature, pip_requirements=_list_requirements())
        shutil.copytree(saved, bundle.directory, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)


def _list_requirements() -> list[str]:
    """survsweep is pinned by its installation URL, since its bare name could resolve to an unrelated package."""
    pinned = [f"{library}=={version(library).partition('+')[0]}" for library in _LIBRARIES]
    origin = json.loads(distribution("survsweep").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return [*pinned, f"survsweep @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"]
    return [*pinned, f"survsweep @ {origin['url']}"] if origin else pinned
