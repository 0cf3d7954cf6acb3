from model_helpers import NEW, build_frames, get_shared_job, load_model_and_notes

import survsweep


def test_repr_is_short_and_names_no_patient():
    root, model, frames = get_shared_job("ensemble").sweep.root, load_model_and_notes()[0], build_frames(NEW)
    displayed = {
        "Cohort of 100 patients": survsweep.cohort_from_frames(frames),
        "Cohort of 400 patients": survsweep.inspect(),
        "'fitted': finished, 1 of 1 jobs": survsweep.status(root=root),
        "Results of 'fitted'": survsweep.results("fitted", root),
        "100 patients ready": model.read(frames),
        "Validated on 100": model.validate(frames),
        "Explanation of 100": model.explain(frames),
    }
    for expected_text, value in displayed.items():
        assert expected_text in repr(value)
        assert len(repr(value)) < 400
        assert "SIM-" not in repr(value)
