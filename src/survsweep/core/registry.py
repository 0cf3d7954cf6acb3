"""Finds Step classes: built-in ones by a stable ID, and the user's by their dotted name in the plugins directory."""

import os
import sys
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from traceback import format_exception
from typing import TYPE_CHECKING

from survsweep.core.errors import InputError, suggest_name
from survsweep.core.targets import find_subclass

if TYPE_CHECKING:
    from survsweep.core.step import Step

PLUGINS_VARIABLE = "SURVSWEEP_PLUGINS"

STEP_CLASSES = {
    "preprocess/encode_covariates": "survsweep.preprocess.covariates.EncodeCovariates",
    "preprocess/adjust_batches": "survsweep.preprocess.batches.AdjustBatches",
    "preprocess/impute": "survsweep.preprocess.scaling.Impute",
    "preprocess/standardise": "survsweep.preprocess.scaling.Standardise",
    "preprocess/keep_blocks": "survsweep.preprocess.filters.KeepBlocks",
    "preprocess/drop_redundant": "survsweep.preprocess.filters.DropRedundant",
    "preprocess/log_rank_filter": "survsweep.preprocess.filters.LogRankFilter",
    "preprocess/keep_most_variable": "survsweep.preprocess.components.KeepMostVariable",
    "preprocess/rank_normal": "survsweep.preprocess.components.RankNormal",
    "preprocess/principal_components": "survsweep.preprocess.components.PrincipalComponents",
    "preprocess/time_varying_genes": "survsweep.preprocess.time_varying.TimeVaryingGenes",
    "cox/baseline_hazard": "survsweep.models.cox.baseline_hazard.BaselineHazard",
    "cox/clinical": "survsweep.models.cox.clinical_cox.ClinicalCox",
    "cox/ridge": "survsweep.models.cox.ridge_cox.RidgeCox",
    "cox/trees": "survsweep.models.cox.cox_trees.CoxTrees",
    "cox/signatures": "survsweep.models.cox.signature.Signatures",
    "cox/weighted_ensemble": "survsweep.models.cox.weighted_ensemble.WeightedEnsemble",
    "cox/blend": "survsweep.models.cox.blend.Blend",
    "saesurv/autoencoder": "survsweep.models.saesurv.autoencoder.Autoencoder",
    "saesurv/risk_net": "survsweep.models.saesurv.risk_net.RiskNet",
    "saesurv/correction_net": "survsweep.models.saesurv.correction_net.CorrectionNet",
    "survode/pseudo_times": "survsweep.models.survode.pseudo_times.PseudoTimes",
    "survode/resample": "survsweep.models.survode.generator.Resample",
    "survode/latent_generator": "survsweep.models.survode.latent_generator.LatentGenerator",
    "survode/calibrated_generator": "survsweep.models.survode.calibrated.CalibratedGenerator",
}
"""Stored files name steps by these IDs, so an ID never changes. A class can move or be renamed."""

_STEP_IDS = {class_name: step_id for step_id, class_name in STEP_CLASSES.items()}


def get_step_id(step: type[Step] | str) -> str:
    """Return the ID of a built-in step, given its class or dotted name. A plugin's ID is its dotted name."""
    name = step if isinstance(step, str) else f"{step.__module__}.{step.__name__}"
    return _STEP_IDS.get(name, name)


def find_step(step_id: str) -> type[Step]:
    """Return the Step class with this ID. Raises InputError if it is neither built in nor a loaded plugin."""
    from survsweep.core.step import Step

    if step_type := find_subclass(STEP_CLASSES.get(step_id, step_id), Step):
        return step_type
    if "." not in step_id:
        raise InputError(f"There is no step {step_id!r}. {suggest_name(step_id, STEP_CLASSES)}")
    raise InputError(
        f"There is no step {step_id!r}. If it is your own, name its directory: plugins=DIR for a sweep, and "
        f"--plugins DIR or the variable {PLUGINS_VARIABLE} for an exported model."
    )


def get_plugins_directory(setting: str | Path | None) -> Path | None:
    """Return the absolute path of `setting`, or else of the environment variable; None if neither is set."""
    directory = setting or os.environ.get(PLUGINS_VARIABLE)
    return Path(directory).expanduser().resolve() if directory else None


def load_plugins(setting: str | Path | None) -> None:
    """Import the Python files in the plugins directory, which is `setting` or else the environment variable's."""
    if not (directory := get_plugins_directory(setting)):
        return
    if not directory.is_dir():
        raise InputError(f"The plugins directory {directory} does not exist.")
    if str(directory) not in sys.path:
        sys.path.append(str(directory))
    invalidate_caches()
    for file in sorted(directory.glob("[!._]*.py")):
        if "." in file.stem or getattr(find_spec(file.stem), "origin", None) != str(file):
            raise InputError(f"{file} has a dot in its name, or the name of another Python module. Rename it.")
        try:
            import_module(file.stem)
        except Exception as error:
            raise InputError(f"{file} can't be imported:\n{''.join(format_exception(error, limit=-1))}") from error
