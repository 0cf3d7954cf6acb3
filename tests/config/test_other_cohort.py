import pytest
from sweep_helpers import QUICK_SAESURV, SMALL_COHORT, run_sweep_in_process, write_tables

from survsweep.api.export_config import build_replay_spec
from survsweep.api.sweeps import inspect, plan
from survsweep.config.recipes import format_recipe
from survsweep.core.errors import InputError
from survsweep.core.model_spec import MemberSpec


def test_an_exported_config_runs_on_a_cohort_that_lacks_a_block(tmp_path):
    root, config = f"root={tmp_path}/runs", tmp_path / "config.yaml"
    [job] = plan([root, *SMALL_COHORT, *QUICK_SAESURV, "evaluation.splits=0"]).jobs
    members = [MemberSpec(weight=0.5, params={"encoder.cnv.units": count, "fusion.units": count}) for count in (11, 12)]
    config.write_text(format_recipe(build_replay_spec(job, members[0].params, members)))
    [dataset] = inspect([*SMALL_COHORT, "dataset.cnvs=0", "dataset.seed=1"]).values()
    overrides = ["name=other", *write_tables(dataset.cohort, tmp_path / "other")]

    with pytest.raises(InputError, match="block 'expresion'"):
        plan([root, *overrides, "model.encoder.expresion.units=5"], config)
    [job] = run_sweep_in_process(tmp_path / "runs", *overrides, recipe=config).sweep.jobs
    assert job.read_result().feature_counts["input"] == {"expression": 60}
    assert plan([root, "name=other"]).spec.models == job.sweep.spec.models
