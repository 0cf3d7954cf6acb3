"""Builds the exported config, which refits a model with fixed hyperparameters."""

from collections.abc import Sequence
from copy import replace

from survsweep.core.model_spec import MemberSpec, ModelSpec, ParameterValues, resolve_parameters
from survsweep.core.sweep_spec import SweepSpec
from survsweep.store.sweeps import Job


def build_replay_spec(job: Job, best_params: ParameterValues, members: Sequence[MemberSpec] = ()) -> SweepSpec:
    """Return the settings that fit the model of `job` on all patients, without a search.

    They have no outer splits: all patients took part in selecting the hyperparameters, so test scores would be biased.

    Args:
        job: The job whose model and dataset are exported.
        best_params: The values of the searched hyperparameters.
        members: The weighted trials that the model is built from, if there are several.
    """
    spec, model = job.sweep.spec, _pin_hyperparameters(job, best_params)
    if members:
        model = replace(model, members=_resolve_members(job, best_params, members))
    return replace(
        spec,
        datasets=[dataset for dataset in spec.datasets if dataset.label == job.dataset],
        models=[model],
        added_reference_model=None,
        search=replace(spec.search, sampler=None, warm_start=None),
        evaluation=replace(spec.evaluation, splits=0, final=True),
    )


def _resolve_members(job: Job, best_params: ParameterValues, members: Sequence[MemberSpec]) -> list[MemberSpec]:
    """Return each member with a fixed value for every hyperparameter that any of them searched."""
    names = list(dict.fromkeys(name for member in members for name in member.params))
    frozen = {name: value for name, value in best_params.items() if name not in names}
    model = job.sweep.spec.get_model(job.model)
    return [
        MemberSpec(
            weight=member.weight, params={key: model.resolve_value(key, frozen | member.params) for key in names}
        )
        for member in members
    ]


def _pin_hyperparameters(job: Job, best_params: ParameterValues) -> ModelSpec:
    model, steps = job.sweep.spec.get_model(job.model), {}
    for name, step in model.steps.items():
        for_block = {}
        for block in job.data.account.blocks if step.each_block else ():
            resolved = resolve_parameters(step.params | step.for_block.get(block, {}), f"{name}.{block}", best_params)
            searched = {key for key in resolved if f"{name}.{block}.{key}" in best_params}
            if params := {key: resolved[key] for key in resolved if key in {*searched, *step.for_block.get(block, ())}}:
                for_block[block] = params
        steps[name] = replace(step, params=resolve_parameters(step.params, name, best_params), for_block=for_block)
    return replace(model, steps=steps, tuned_on=job.data.account.data_hash if best_params else model.tuned_on)
