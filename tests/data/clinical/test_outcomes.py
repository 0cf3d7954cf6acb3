import numpy as np
import pytest

from survsweep.core.errors import InputError


def build_table(time_name, event_name, events=(1, 0), times=(400, 800)):
    rows = "".join(f"P{n}|{time}|{event}\n" for n, (time, event) in enumerate(zip(times, events, strict=True)))
    return {"survival.tsv": f"patient|{time_name}|{event_name}\n{rows}"}


@pytest.mark.parametrize(
    "events",
    [
        ("1:DECEASED", "0:LIVING"),
        ("1:Recurred/Progressed", "0:DiseaseFree"),
        ("1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE"),
        ("Dead", "alive"),
        ("TRUE", "FALSE"),
        ("Yes", "no"),
        ("1.0", "0.0"),
    ],
)
def test_codings_of_the_event(read, events):
    assert read(build_table("OS.time", "OS", events)).cohort.outcome.event.tolist() == [True, False]


@pytest.mark.parametrize(
    ("time", "event", "settings", "days"),
    [
        ("OS_MONTHS", "OS_STATUS", {}, 30.4375),
        ("Overall Survival (Months)", "Overall Survival Status", {}, 30.4375),
        ("survival_years", "vital_status", {}, 365.25),
        ("time", "status", {}, 1),
        ("time", "event", {"time_unit": "months"}, 30.4375),
        ("futime", "fustat", {}, 1),
        ("_OS", "_OS_IND", {}, 1),
        *((f"{name}.time", name, {"endpoint": name.lower()}, 1) for name in ("DSS", "PFI", "PFS", "DFS")),
        ("Suivi", "Décès", {"time_column": "suivi", "event_column": "deces", "time_unit": "weeks"}, 7),
    ],
)
def test_names_and_units(read, time, event, settings, days):
    outcome = read(build_table(time, event, times=(4, 8)), **settings).cohort.outcome
    np.testing.assert_allclose(outcome.time, [4 * days, 8 * days])
    assert outcome.event.tolist() == [True, False]


@pytest.mark.parametrize(
    ("name", "events", "value"),
    [("status", (2, 1), 2), ("censored", (0, 1), 0), ("censorship", ("FALSE", "TRUE"), False)],
)
def test_ambiguous_coding_requires_event_value(read, name, events, value):
    files = build_table("time", name, events)
    with pytest.raises(InputError, match=r"ambiguous.*dataset\.event_value"):
        read(files)
    assert read(files, event_value=value).cohort.outcome.event.tolist() == [True, False]
    with pytest.raises(InputError, match="has no 'dead'"):
        read(files, event_value="dead")


def test_missing_and_negative_times_are_counted_and_zero_is_kept(read):
    dataset = read(build_table("OS.time", "OS", (1, 1, 1, "NA", 0), (0, -3, "[Not Available]", 9, 5)))
    assert list(dataset.cohort.samples) == ["P0", "P4"]
    assert dataset.account.dropped == {"missing outcome": 2, "negative time": 1}
    assert dataset.dropped == {"missing outcome": ["P2", "P3"], "negative time": ["P1"]}
    assert "P1" not in dataset.account.model_dump_json()


def test_error_suggests_available_endpoint(read):
    with pytest.raises(InputError, match=r"dataset\.endpoint=PFS"):
        read(build_table("PFS_MONTHS", "PFS_STATUS"))


def test_time_unit_must_match_column_name(read):
    with pytest.raises(InputError, match="in days and in months"):
        read(build_table("OS_MONTHS", "OS_STATUS"), time_unit="days")


def test_several_values_can_mean_the_event(read):
    files = build_table("time", "status", ("Dead", "DOD", "Alive", "Lost to follow-up"), (1, 2, 3, 4))
    with pytest.raises(InputError, match=r"list every value.*all others then count as censored"):
        read(files)
    assert read(files, event_value=["dead", "DOD", "DOC"]).cohort.outcome.event.tolist() == [True, True, False, False]
    assert "as censored: 'alive', 'dod', 'lost to follow-up'." in read(files, event_value="Dead").account.notes[0]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ([365] * 12, "line 2, column 'OS.time': all 12 times are equal"),
        ([100, 200, 10**12, *range(1, 10)], "line 4, column 'OS.time': '1000000000000' days is more than 120 years"),
        ([100, 99999, *range(1, 11)], "line 3, column 'OS.time'.*more than 120 years"),
        (range(1_600_000_000, 1_600_000_012), "line 2, column 'OS.time'.*timestamp"),
        (range(40_000, 40_012), "line 2, column 'OS.time'.*shortest time.*not a date"),
    ],
)
def test_equal_or_implausible_times_are_refused(frames, read, times, cause):
    with pytest.raises(InputError, match=cause):
        read(frames | {"survival": frames["survival"].assign(**{"OS.time": list(times)})})


def test_tied_and_long_times_are_accepted_in_the_right_unit(frames, read):
    times = [365] * 11 + [20_000]
    frames["survival"]["OS.time"] = times
    assert read(frames).cohort.outcome.time.tolist() == times
    with pytest.raises(InputError, match=r"'20000' months.*dataset.time_unit"):
        read(frames, time_unit="months")
