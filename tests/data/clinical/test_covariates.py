import numpy as np
import pandas as pd
import pytest

from survsweep.core.errors import InputError
from survsweep.data.clinical.baseline_covariates import parse_ordinal_level, parse_t_category


@pytest.mark.parametrize(
    ("texts", "level"),
    [
        (("Stage I", "STAGE IA1", "stage ib", "G1", "Low Grade", "1.0", "Well differentiated"), 1),
        (("II", "Stage 2b", "Grade 2", "WHO grade II"), 2),
        (("Stage IIIC", "G3", "High Grade", "FIGO IIIC2"), 3),
        (("Stage IVA", "IV", "G4"), 4),
        (("Stage X", "GX", "GB", "T2", "I/II NOS", "-1", ">II"), np.nan),
    ],
)
def test_stage_and_grade_are_ordered_numbers(texts, level):
    np.testing.assert_array_equal([parse_ordinal_level(text) for text in texts], level)


def test_default_covariates_are_baseline_only(frames, read):
    others = {"age_began_smoking": 20, "PATH_T_STAGE": "T2", "tumor_status": "WITH TUMOR", "tumor_grade": "NA"}
    dataset = read(frames | {"clinical": frames["clinical"].assign(**others)})
    assert dataset.cohort.roles == {"age": "age", "sex": "sex", "stage": "stage"}
    assert dataset.account.clinical_left_out == ["site", *others]
    assert dataset.cohort.covariates["stage"].tolist() == [1, 2, 4] * 4


def test_age_in_days_and_capped_ages_become_years(frames, read):
    for ages in ([365.25 * 60, 365.25 * 89], ["60 years", ">89"]):
        clinical = pd.DataFrame({"sample": frames["clinical"]["sample"], "age_at_diagnosis": ages * 6})
        np.testing.assert_allclose(read(frames | {"clinical": clinical}).cohort.covariates, [[60], [89]] * 6)


@pytest.mark.parametrize(
    "columns",
    [
        ["gender", "race", "pathologic_M", "clinical_stage", "person_neoplasm_cancer_status"],
        [
            "gender.demographic",
            "race.demographic",
            "ajcc_pathologic_m.diagnoses",
            "figo_stage.diagnoses",
            "tumor_status",
        ],
        ["SEX", "RACE", "PATH_M_STAGE", "AJCC_PATHOLOGIC_TUMOR_STAGE", "PERSON_NEOPLASM_CANCER_STATUS"],
    ],
)
def test_one_list_names_the_covariates_of_every_portal(frames, read, columns):
    rows = [["F", "WHITE", "M0", "Stage IIIC", "TUMOR FREE"]] * 12
    clinical = pd.DataFrame(rows, columns=columns).assign(sample=frames["survival"]["sample"])
    names = ["gender.demographic", "race", "pathologic.M", "clinical.stage", "person.neoplasm.cancer.status"]
    dataset = read(frames | {"clinical": clinical}, clinical=names)
    assert dataset.account.clinical == columns
    assert dataset.account.follow_up_covariates == columns[-1:]
    assert dataset.cohort.covariates.iloc[0].tolist() == ["female", "white", "m0", 3, "tumor free"]


@pytest.mark.parametrize("proxy", ["OS", "OS.time", "vital_status", "days_to_death.demographic", "PFS_MONTHS"])
def test_outcome_proxies_are_rejected_as_covariates(frames, read, proxy):
    with pytest.raises(InputError, match="can't be a covariate"):
        read(frames | {"clinical": frames["clinical"].assign(**{proxy.lower(): 0})}, clinical=[proxy])


@pytest.mark.parametrize("name", ["group", "span"])
def test_renamed_outcome_is_detected_by_value(read, name):
    event, time = np.arange(30) % 2, np.arange(30) * 50 + 7
    survival = pd.DataFrame({"id": [f"P{n}" for n in range(30)], "OS": event, "OS.time": time})
    with pytest.raises(InputError, match="gives away"):
        read({"survival": survival.assign(group=np.where(event, "a", "b"), span=time // 3)}, clinical=[name])


def test_unknown_name_suggests_closest_match(frames, read):
    with pytest.raises(InputError, match="Did you mean 'site'"):
        read(frames, clinical=["sites"])


@pytest.mark.parametrize("name", ["Fuhrman grade", "WHO/ISUP nuclear grade", "Grading"])
@pytest.mark.parametrize("is_named", [False, True])
def test_grade_name_may_include_grading_system(frames, read, name, is_named):
    clinical = frames["clinical"].assign(**{name: ["G1", "G2", "G4", "GX"] * 3})
    cohort = read(frames | {"clinical": clinical}, clinical=[name] if is_named else None).cohort
    assert cohort.roles[name] == "grade"
    np.testing.assert_array_equal(cohort.covariates[name], [1, 2, 4, np.nan] * 3)


@pytest.mark.parametrize(
    "others",
    [
        {"Toxicity grade": 2, "T stage": 3, "Grade at relapse": "G3", "Gleason grade": "3+4"},
        {"Fuhrman grade": "G2", "ISUP grade": "G3"},
        {"AJCC 8th edition stage": "II"},
    ],
)
def test_ambiguous_grade_or_stage_is_excluded_by_default(frames, read, others):
    dataset = read(frames | {"clinical": frames["clinical"].assign(**others)})
    assert dataset.account.data_hash == read(frames).account.data_hash


def test_explicit_roles_exclude_grade(frames, read):
    graded = frames | {"clinical": frames["clinical"].assign(**{"Fuhrman grade": "G2"})}
    assert read(graded, clinical=["age", "sex", "stage"]).account.data_hash == read(frames).account.data_hash


def test_t_categories_are_ordered_numbers():
    texts = ["T0", "Ta", "pTis", "T1a", "T1mi", "pT2b", "ypT3", "cT4d", "TX", "2", "II", "T2N1M0"]
    expected = [0, 0, 0.5, 1, 1, 2, 3, 4, *[np.nan] * 4]
    np.testing.assert_array_equal([parse_t_category(text) for text in texts], expected)


@pytest.mark.parametrize("names", [None, ["stage"]])
def test_a_stage_column_of_t_categories_is_an_ordered_covariate(frames, read, names):
    clinical = frames["clinical"].assign(stage=["Ta", "T1", "pT2b", "T3", "T4", "TX"] * 2)
    cohort = read(frames | {"clinical": clinical}, clinical=names).cohort
    assert cohort.roles["stage"] == "t_category"
    np.testing.assert_array_equal(cohort.covariates["stage"], [0, 1, 2, 3, 4, np.nan] * 2)


def test_an_overall_stage_is_preferred_to_t_categories(frames, read):
    dataset = read(frames | {"clinical": frames["clinical"].assign(stage="T2", ajcc_stage="II")})
    assert dataset.cohort.roles == {"age": "age", "sex": "sex", "ajcc_stage": "stage"}
    assert any("'stage' is not used as a covariate: it holds T categories" in note for note in dataset.account.notes)


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"stage": ["limited", "extensive"] * 6}, "'limited', 'extensive' can't be read as a stage"),
        ({"age": ["young", "old"] * 6}, "'young', 'old' can't be read as an age"),
        ({"grade": "NA"}, "it is empty"),
        ({"grade": "GX"}, "codes for unknown"),
        ({"Fuhrman grade": "G2", "ISUP grade": "G3"}, "several columns"),
    ],
)
def test_an_unusable_baseline_column_has_a_reason(frames, read, columns, reason):
    account = read(frames | {"clinical": frames["clinical"].assign(**columns)}).account
    for name in columns:
        assert name in account.clinical_left_out
        assert any(note.startswith(f"'{name}' is not used") and reason in note for note in account.notes)


@pytest.mark.parametrize(
    ("stages", "cause"),
    [(["I", "II", "metastatic"], "line 4, column 'stage': 'metastatic'"), (["1", "5", "7/8"], "'7/8'")],
)
def test_a_stage_column_in_mixed_codings_is_refused(frames, read, stages, cause):
    with pytest.raises(InputError, match=cause):
        read(frames | {"clinical": frames["clinical"].assign(stage=stages * 4)})
    clinical = frames["clinical"].assign(stage=[*stages[:2], "Stage X"] * 4)
    assert read(frames | {"clinical": clinical}).cohort.covariates["stage"].isna().sum() == 4


def test_integer_categories_are_normalised(frames, read):
    clinical = frames["clinical"].assign(site=["1", "1.0", "c", "other"] * 3)
    covariates = read(frames | {"clinical": clinical}, clinical=["site"]).cohort.covariates
    assert covariates["site"].tolist()[:4] == ["1", "1", "c", "other"]


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("stage", [1, 4, 9], [1, 4, np.nan]),
        ("stage", ["Stage I", "Stage 9", "99"], [1, np.nan, np.nan]),
        ("grade", [1, 3, 9], [1, 3, np.nan]),
        ("grade", [6, 7, 9], [6, 7, 9]),
    ],
)
def test_numeric_codes_for_unknown_are_missing(frames, read, column, values, expected):
    dataset = read(frames | {"clinical": frames["clinical"].assign(**{column: values * 4})})
    np.testing.assert_array_equal(dataset.cohort.covariates[column], expected * 4)


@pytest.mark.parametrize(
    ("columns", "years"),
    [
        ({"age": 100, "days_to_birth": -100}, 100 / 365.25),
        ({"age": 100, "days_to_birth": -36525}, 100),
        ({"age_days": 73}, 73 / 365.25),
        ({"Age (months)": 18}, 1.5),
    ],
)
def test_age_unit_comes_from_the_name_or_the_birth_date(frames, read, columns, years):
    dataset = read(frames | {"clinical": frames["clinical"][["sample"]].assign(**columns)})
    np.testing.assert_allclose(dataset.cohort.covariates, years)
