import numpy as np
import pytest
from model_helpers import NEW, build_frames, load_model_and_notes

from survsweep.inference.validation import ValidationUnavailableError


def make_censored_frames(censoring_day):
    """Every patient either has the event by `censoring_day`, or is censored on it."""
    frames = build_frames(NEW.take(np.flatnonzero(NEW.outcome.event)))
    time = frames["survival"]["OS.time"]
    frames["survival"] = frames["survival"].assign(
        OS=(time <= censoring_day).astype(int), **{"OS.time": time.clip(upper=censoring_day)}
    )
    return frames


def test_the_brier_score_on_the_day_of_administrative_censoring_is_the_plain_one():
    model, frames = load_model_and_notes("clinical_cox")[0], make_censored_frames(400)
    is_alive = 1 - frames["survival"]["OS"].to_numpy()
    expected = ((model.predict(frames, times=400)["survival_400d"] - is_alive) ** 2).mean()
    np.testing.assert_allclose(model.validate(frames, times=400).brier, [[400, expected, is_alive.var()]])


@pytest.mark.parametrize(("times", "expected_days"), [([401], []), ([200, 401], [200])])
def test_a_time_beyond_follow_up_is_reported_and_never_replaced(times, expected_days):
    validation = load_model_and_notes("clinical_cox")[0].validate(make_censored_frames(400), times=times)
    assert validation.brier["days"].tolist() == expected_days
    assert any("no Brier score at 401 days" in note for note in validation.notes)


@pytest.mark.parametrize(("times", "cause"), [([365] * 100, "are equal"), ([1e12, *range(1, 100)], "implausible")])
def test_equal_or_implausible_times_give_risks_but_no_c_index(times, cause):
    (model, notes), frames = load_model_and_notes("clinical_cox"), build_frames(NEW)
    frames["survival"]["OS.time"] = times
    assert len(model.predict(frames)) == len(NEW)
    assert any(cause in note for note in notes)
    with pytest.raises(ValidationUnavailableError):
        model.validate(frames)
