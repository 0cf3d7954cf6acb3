"""Each layout encodes the same twelve outcomes, `TIME` and `EVENT`."""

import numpy as np
import pandas as pd
import pytest

from survsweep.core.errors import InputError

TIME = np.arange(12) * 150 + 200
EVENT = np.arange(12) % 2 == 0
IDS = [f"P{number:02}" for number in range(12)]
STATUS = np.where(EVENT, "Dead", "Alive")
DEATH = np.where(EVENT, TIME, np.nan)
CONTACT = np.where(EVENT, TIME - 100, TIME)
DIAGNOSIS = pd.Series(pd.date_range("2010-01-05", periods=12, freq="37D"))


def make_table(columns=None, /, **named_columns):
    return pd.DataFrame({"patient_id": IDS} | (columns or {}) | named_columns)


def make_dates(date_format):
    offsets = {"Diagnosis Date": np.zeros(12), "DOD": DEATH, "last_seen_date": CONTACT}
    dates = {name: DIAGNOSIS + pd.to_timedelta(days, "D") for name, days in offsets.items()}
    return make_table({name: column.dt.strftime(date_format) for name, column in dates.items()})


def make_visits(time_column, **columns):
    first = make_table({time_column: TIME // 2}, status="Alive", age=50, **columns)
    return pd.concat([make_table({time_column: TIME}, status=STATUS, age=53), first])


def assert_outcome(dataset):
    np.testing.assert_allclose(dataset.cohort.outcome.time, TIME)
    np.testing.assert_array_equal(dataset.cohort.outcome.event, EVENT)


@pytest.mark.parametrize(
    "columns",
    [
        {"vital_status": STATUS, "futime": CONTACT, "death_days": DEATH},
        {"vital_status": STATUS, "futime": TIME},
        {"vital_status": STATUS, "days_to_last_follow_up": CONTACT, "days_to_death": np.nan_to_num(DEATH)},
        {"months_to_death": DEATH / 30.4375, "last_contact_days": CONTACT},
        {"donor_vital_status": STATUS, "donor_survival_time": DEATH, "donor_interval_of_last_followup": CONTACT},
        {"Vital status": np.where(EVENT, "Died of other causes", "Alive with disease"), "SurvivalWeeks": TIME / 7},
        {"years_survived": TIME / 365.25, "dead": EVENT},
        {"os (mo):ch1": TIME / 30.4375, "os event:ch1": 1 * EVENT},
        {"OS": TIME, "Censor (alive=1; dead=0)": 1 - EVENT},
        {"OS": TIME, "Censor..alive.0..dead.1.": 1 * EVENT},
        {"time": TIME, "status [1=alive, 2=dead]": 1 + EVENT},
        {"time": TIME, "censored (1=yes)": 1 - EVENT},
        {"time": TIME, "death (yes=2, no=1)": 1 + EVENT},
        {"time": TIME, "alive": np.where(EVENT, "no", "yes")},
        {"overall_survival_days": TIME, "overall_survival": 1 * EVENT, "outcome": STATUS},
        {"OS.time": TIME, "OS": 1 * EVENT, "mother_status": "Deceased", "entry_time": 0, "year_of_death": 2015},
    ],
)
def test_layouts_of_one_table(read, columns):
    assert_outcome(read({"clinical": make_table(columns)}))


def test_yes_in_an_event_free_column_is_censoring(read):
    table = make_table(relapse_free_days=TIME, relapse_free=~EVENT)
    assert_outcome(read({"clinical": table}, endpoint="RFS"))
    with pytest.raises(InputError, match=r"'relapse_free'.*ambiguous"):
        read({"clinical": table.assign(relapse_free=1 - EVENT)}, endpoint="RFS")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"OS": 1 - EVENT, "last_status": STATUS}, "'OS' in clinical.csv is coded inversely to 'last_status'"),
        ({"death_days": TIME}, "'OS' conflicts with .*'death_days': a censored patient has died, for 6 of 12"),
        ({"vital_status": ["Alive", *STATUS[1:]]}, "'vital_status': a patient with the event is alive"),
        ({"days_to_death": DEATH * 2}, "'OS.time' conflicts with .*'days_to_death': the times of death differ"),
        ({"last_contact_days": TIME + 90}, "the last contact is after the death"),
        ({"OS.time": DEATH}, r"6 censored patients \(100%\) have no time in 'OS.time'"),
        ({"OS": np.where(EVENT, 1, np.nan)}, "no censored patient is left"),
        ({"OS.time": TIME // 30}, r"'OS.time' names no unit.*dataset\.time_unit"),
    ],
)
def test_conflicting_or_implausible_evidence_names_the_columns(read, columns, message):
    with pytest.raises(InputError, match=message):
        read({"clinical": make_table({"OS": 1 * EVENT, "OS.time": TIME} | columns)})


def test_settings_resolve_conflicts(read):
    inverted = make_table(overall_survival_days=TIME, overall_survival=1 - EVENT)
    with pytest.raises(InputError, match="ambiguous whether 1 in 'overall_survival'"):
        read({"clinical": inverted})
    assert_outcome(read({"clinical": inverted.assign(outcome=STATUS)}, event_value=0))
    relapse = make_table(fu_days=TIME, relapse=1 * EVENT, vital_status="Dead", days_to_death=TIME + 400)
    assert_outcome(read({"clinical": relapse}, time_column="fu_days", event_column="relapse"))
    short = make_table(time=TIME // 30, event=EVENT)
    assert read({"clinical": short}, time_unit="days").cohort.outcome.time.tolist() == (TIME // 30).tolist()


def test_one_conflict_in_a_large_cohort_is_noted(read):
    table = pd.concat([make_table(vital_status=STATUS, days_to_death=DEATH, fu_days=CONTACT)] * 10, ignore_index=True)
    table["patient_id"] = [f"P{number:03}" for number in range(120)]
    table.loc[0, "vital_status"] = "Alive"
    account = read({"clinical": table}).account
    assert account.events == 60
    assert "'days_to_death' was used although 'vital_status' conflicts" in account.notes[0]


@pytest.mark.parametrize("date_format", ["%Y-%m-%d %H:%M", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%Y%m%d"])
def test_times_are_derived_from_dates(read, date_format):
    assert_outcome(read({"clinical": make_dates(date_format)}))


def test_the_order_of_day_and_month_is_never_guessed(read):
    table = make_table(date_of_surgery="01/02/2020", date_of_death="01/03/2020", last_contact="01/03/2020")[:2]
    table.loc[1, ["date_of_death", "last_contact"]] = None, "01/04/2020"
    with pytest.raises(InputError, match=r"line 2, column 'date_of_surgery'.*ambiguous.*date_order"):
        read({"clinical": table})
    assert read({"clinical": table}, date_order="dmy").cohort.outcome.time.tolist() == [29, 60]
    assert read({"clinical": table}, date_order="mdy").cohort.outcome.time.tolist() == [1, 2]
    with pytest.raises(InputError, match="different order"):
        read({"clinical": table.assign(last_contact=["13/03/2020", "03/14/2020"])})
    with pytest.raises(InputError, match="ambiguous"):
        read({"clinical": make_dates("%d/%m/%y")})


@pytest.mark.parametrize(("time_column", "columns"), [("time", {}), ("follow_up_days", {}), ("time", {"visit": 1})])
def test_visits_give_the_last_outcome_and_the_first_covariates(read, time_column, columns):
    dataset = read({"clinical": make_visits(time_column, **columns)})
    assert_outcome(dataset)
    assert dataset.cohort.covariates["age"].tolist() == [50] * 12


@pytest.mark.parametrize("time_column", ["time", "follow_up_days"])
def test_a_visit_after_death_and_an_accidental_duplicate_are_refused(read, time_column):
    visits = make_visits(time_column)
    with pytest.raises(InputError, match="conflicts with"):
        read({"clinical": pd.concat([visits, visits[:1].assign(status="Alive", **{time_column: 900})])})
    with pytest.raises(InputError, match="duplicate rows for 'P00'"):
        read({"clinical": visits[:13]})


@pytest.mark.parametrize(
    "baseline", [{"vital_status": "Alive", "last_contact_days_to": 50}, {"OS_STATUS": "0:LIVING", "OS_DAYS": 50}]
)
def test_a_follow_up_table_supersedes_earlier_records(read, baseline):
    first = make_table(vital_status="Alive", days_to_follow_up=60)
    last = make_table(vital_status=STATUS, days_to_follow_up=CONTACT, days_to_death=DEATH)
    assert_outcome(read({"clinical": make_table(baseline), "clinical_follow_up.csv": pd.concat([last, first])}))


def test_status_and_times_may_be_in_different_tables(read):
    files = {"clinical": make_table(vital_status=STATUS), "outcomes": make_table(follow_up_days=TIME)}
    assert_outcome(read(files))


@pytest.mark.parametrize(
    "table",
    [
        make_table(time=TIME, event=EVENT, entry_time=30),
        make_table(time=TIME, event=EVENT, months_from_dx_to_enrollment=1.5),
        make_table(time=TIME, event=EVENT, start=30, stop=TIME),
        make_dates("%Y-%m-%d").assign(enrolment_date=DIAGNOSIS + pd.Timedelta(days=30)),
    ],
)
def test_delayed_entry_is_refused_unless_ignored(read, table):
    with pytest.raises(InputError, match=rf"'({table.columns[-1]}|start)' holds entry times.*ignore_entry_times=true"):
        read({"clinical": table})
    assert_outcome(read({"clinical": table}, ignore_entry_times=True))
