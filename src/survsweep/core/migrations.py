"""Translates what earlier formats stored, on read. The names here are those on disk, and must never be changed."""

from collections.abc import Callable
from typing import Any

_FORMAT_1_STEP_IDS = {
    "survsweep.preprocess.covariates.EncodeCovariates": "preprocess/encode_covariates",
    "survsweep.preprocess.scaling.Impute": "preprocess/impute",
    "survsweep.preprocess.scaling.Standardise": "preprocess/standardise",
    "survsweep.preprocess.filters.KeepBlocks": "preprocess/keep_blocks",
    "survsweep.preprocess.filters.DropRedundant": "preprocess/drop_redundant",
    "survsweep.preprocess.filters.LogRankFilter": "preprocess/log_rank_filter",
    "survsweep.preprocess.components.KeepMostVariable": "preprocess/keep_most_variable",
    "survsweep.preprocess.components.RankNormal": "preprocess/rank_normal",
    "survsweep.preprocess.components.PrincipalComponents": "preprocess/principal_components",
    "survsweep.preprocess.time_varying.TimeVaryingGenes": "preprocess/time_varying_genes",
    "survsweep.models.baseline_hazard.BaselineHazard": "cox/baseline_hazard",
    "survsweep.models.clinical_cox.ClinicalCox": "cox/clinical",
    "survsweep.models.ridge_cox.RidgeCox": "cox/ridge",
    "survsweep.models.cox_trees.CoxTrees": "cox/trees",
    "survsweep.models.signature.Signatures": "cox/signatures",
    "survsweep.models.blend.Blend": "cox/blend",
    "survsweep.models.autoencoder.Autoencoder": "saesurv/autoencoder",
    "survsweep.models.risk_net.RiskNet": "saesurv/risk_net",
    "survsweep.models.correction_net.CorrectionNet": "saesurv/correction_net",
    "survsweep.models.pseudo_times.PseudoTimes": "survode/pseudo_times",
    "survsweep.models.generator.Resample": "survode/resample",
    "survsweep.models.survode.LatentGenerator": "survode/latent_generator",
    "survsweep.models.calibrated.CalibratedGenerator": "survode/calibrated_generator",
}
_FORMAT_1_PROFILE_CLASSES: dict[str, str] = {
    "Profile": "TrainingStatistics",
    "BlockProfile": "BlockStatistics",
    "CovariateProfile": "CovariateStatistics",
}
_FORMAT_1_FIELDS: dict[str, dict[str, str]] = {
    "JobResult": {"chosen": "best_params"},
    "SweepSpec": {"added_yardstick": "added_reference_model"},
    "ModelRecord": {"profile": "training_statistics"},
    "BlockStatistics": {
        "reliance": "feature_importance",
        "usual_missing": "expected_missing_fraction",
        "usual_distance": "median_absolute_z_score",
    },
    "CovariateStatistics": {"typical": "reference_value"},
}
"""New field names by old name, for each record class, profile class and step ID."""


def migrate_format_1(content: dict[str, Any], kind: str) -> dict[str, Any]:
    """Return format 1 `content` in format 2. `kind` is the name of its record class, `cohort` or `recipe`."""
    content = _rename_fields(content, kind)
    if kind == "SweepRecord":
        content["created_by"] = content["versions"]["survsweep"]
        content["spec"] = _rename_fields(content["spec"], "SweepSpec")
        for model in content["spec"]["models"]:
            for step in model["steps"].values():
                for params in (step["params"], *step["for_block"].values()):
                    _pin_integer_ranges(params)
    elif kind == "recipe" and isinstance(dataset := content.get("dataset"), dict) and dataset.get("source") == "folder":
        dataset.setdefault("missing_blocks", "drop")  # an exported config omits its release's defaults
    return _migrate_objects(content) if kind in ("SweepRecord", "ModelRecord", "recipe") else content


def _migrate_objects(value: Any) -> Any:
    """Translate every step and profile at any depth."""
    if isinstance(value, list):
        return [_migrate_objects(item) if isinstance(item, list | dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: _migrate_objects(item) for key, item in value.items()}
    for tag, new_names in (("step", _FORMAT_1_STEP_IDS), ("profile", _FORMAT_1_PROFILE_CLASSES)):
        if isinstance(name := value.get(tag), str):
            value[tag] = new_names.get(name, name)
            if "fields" in value:
                value["fields"] = _rename_fields(value["fields"], value[tag])
    return value


def _rename_fields(fields: dict[str, Any], owner: str) -> dict[str, Any]:
    return {_FORMAT_1_FIELDS.get(owner, {}).get(name, name): value for name, value in fields.items()}


def _pin_integer_ranges(params: dict[str, Any]) -> None:
    """Format 1 searched integers wherever a range was written in integers, and a sweep keeps its space."""
    for space in params.values():
        if isinstance(space, dict) and all(isinstance(space.get(key), int) for key in ("default", "low", "high")):
            space["integer"] = True


MIGRATIONS: list[Callable[[dict[str, Any], str], dict[str, Any]]] = [migrate_format_1]
"""The function at index i translates format i + 1 to format i + 2."""
