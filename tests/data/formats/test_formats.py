"""Each file format variant gives the reference cohort, or an error that names the cause."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from survsweep.core.errors import InputError
from survsweep.data.formats import limits, lines, text_sheet
from survsweep.data.formats.number_parsing import parse_number_rows
from survsweep.data.formats.tables import read_table


def format_text(frame, **options):
    return frame.to_csv(**{"index": False} | options)


def format_like_r(frame, **options):
    return frame.set_index(frame.columns[0]).to_csv(index_label=False, quoting=csv.QUOTE_NONNUMERIC, **options)


def pad_cells(frame):
    return "\n".join("\t".join(f" {cell} " for cell in row) for row in [frame.columns, *frame.to_numpy()])


VARIANTS = {
    "semicolons and decimal commas": lambda f: format_text(f, sep=";", decimal=","),
    "tabs and decimal commas": lambda f: format_text(f, sep="\t", decimal=","),
    "quoted decimal commas": lambda f: format_text(f, decimal=","),
    "byte-order mark": lambda f: "\ufeff" + format_text(f),
    "Windows-1252": lambda f: format_text(f, sep=";").encode("cp1252"),
    "UTF-16": lambda f: format_text(f, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "gzipped UTF-16 without a byte-order mark": lambda f: gzip.compress(format_text(f).encode("utf-16-be")),
    "windows": lambda f: format_text(f, lineterminator="\r\n"),
    "old mac": lambda f: format_text(f, lineterminator="\r"),
    "title": lambda f: "Our cohort, as exported\n\n" + format_text(f),
    "padded title": lambda f: "Our cohort" + "," * (f.shape[1] - 1) + "\n" + format_text(f),
    "comments": lambda f: "# exported\n# in 2024, by us\n" + format_text(f, sep="\t"),
    "commented header": lambda f: "#" + format_text(f, sep="\t"),
    "empty rows": lambda f: format_text(f).replace("\n", "\n,,\n\n"),
    "stray spaces": pad_cells,
    "trailing separators": lambda f: format_text(f).replace("\n", ",\n"),
    "all quoted": lambda f: format_text(f, quoting=csv.QUOTE_ALL),
    "row numbers": lambda f: format_text(f, index=True),
    "R's write.table": lambda f: format_like_r(f, sep=" "),
    "R's row names": lambda f: format_like_r(f, sep="\t"),
    "columns reversed": lambda f: format_text(f[f.columns[::-1]]),
    "remarks": lambda f: format_text(f.assign(Remarks="checked")),
    "total row": lambda f: format_text(f) + "Total" + ",99" * (f.shape[1] - 1) + "\n",
    "repeated row": lambda f: format_text(pd.concat([f, f[:1]])),
    "gzipped": lambda f: gzip.compress(format_text(f).encode()),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_cohort(frames, read, variant):
    options = {"clinical": ["age", "sex", "stage", "site"]}
    saved = {name: VARIANTS[variant](frame) for name, frame in frames.items()}
    assert read(saved, **options).account.data_hash == read(frames, **options).account.data_hash


def test_the_clean_cohort_has_the_values_that_were_saved(frames, read):
    cohort = read(frames).cohort
    expression = frames["expression"].set_index("gene")
    assert list(cohort.samples) == list(expression.columns)
    assert list(cohort.blocks["expression"].features) == list(expression.index)
    np.testing.assert_array_equal(cohort.blocks["expression"].values, expression.T.astype(np.float32))
    np.testing.assert_array_equal(cohort.outcome.time, frames["survival"]["OS.time"])
    np.testing.assert_array_equal(cohort.outcome.event, frames["survival"]["OS"])
    np.testing.assert_array_equal(cohort.covariates["age"], frames["clinical"]["age"])


def test_order_orientation_and_letter_case_change_nothing(frames, read):
    transposed = frames["expression"].set_index("gene").T.rename_axis("Sample ID").reset_index()
    survival = frames["survival"].sample(frac=1, random_state=0).rename(columns=str.lower)
    clinical = frames["clinical"][::-1].map(lambda cell: cell.lower() if isinstance(cell, str) else cell)
    other = read({"expression": transposed[::-1], "survival": survival, "clinical": clinical})
    assert other.account.data_hash == read(frames).account.data_hash


def test_parquet_and_excel(frames, read):
    def capture_bytes(write):
        write(buffer := io.BytesIO())
        return buffer.getvalue()

    def write_workbook(buffer):
        with pd.ExcelWriter(buffer) as book:
            pd.DataFrame({"About": ["Our cohort"]}).to_excel(book, sheet_name="Cover", index=False)
            for name, frame in frames.items():
                frame.to_excel(book, sheet_name=name, index=False, startrow=2)

    reference = read(frames).account.data_hash
    assert read({"study.xlsx": capture_bytes(write_workbook)}).account.data_hash == reference
    assert read({f"{n}.xlsx": capture_bytes(f.to_excel) for n, f in frames.items()}).account.data_hash == reference
    indexed = {name: frame.set_index(frame.columns[0]) for name, frame in frames.items()}
    for tables in (frames, indexed):
        assert (
            read({f"{n}.parquet": capture_bytes(f.to_parquet) for n, f in tables.items()}).account.data_hash
            == reference
        )


def replace_cell(frame, row, column, value):
    frame = frame.astype(object)
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("expression", lambda f: replace_cell(f, 2, "P03", "high"), r"line 4, column 'P03': 'high' is not a"),
        ("expression", lambda f: replace_cell(f, 2, "P03", "-inf"), r"line 4, column 'P03': '-inf' is not a"),
        ("expression", lambda f: replace_cell(f, 2, "P03", "1e99"), r"line 4, column 'P03'"),
        ("expression", lambda f: format_text(f)[:-30], r"line 6: \d+ cells, where the header has 13"),
        ("expression", lambda f: format_text(f).replace("\nMYC,", "\nMYC,1,"), "line 5: 14 cells"),
        ("expression", lambda f: gzip.compress(format_text(f).encode())[:-20], "truncated or damaged"),
        ("expression", lambda f: f.rename(columns=lambda c: f"S-{c}"), "no patients in common.*'S-P00'.*'P00'"),
        ("expression", lambda f: format_text(f).replace("P05", "P04"), "column 6 and column 7 are duplicates of 'P04'"),
        ("survival", lambda f: replace_cell(f, 4, "OS.time", "soon"), r"line 6, column 'OS.time': 'soon'"),
        ("survival", lambda f: replace_cell(f, 4, "OS.time", "1,336"), "'1,336' could mean 1336 or a fraction"),
        ("survival", lambda f: replace_cell(f, 4, "sample", "P02"), "line 4 and line 6 are duplicate rows for 'P02'"),
        ("survival", lambda f: replace_cell(f, 4, "sample", ""), "line 6, column 'sample': the ID is missing"),
        ("survival", lambda f: f.assign(OS=0), "column 'OS': there are no events among the 12"),
        ("survival", lambda f: f[:0], "no rows below its header"),
        ("survival", lambda f: "", "holds no table"),
        ("clinical", lambda f: replace_cell(f, 1, "age", "old"), r"line 3, column 'age': 'old'"),
        ("clinical", lambda f: replace_cell(f, 1, "age", 999), "'999' is not an age"),
        ("clinical", lambda f: replace_cell(f, 1, "sample", "P00"), "duplicate rows for 'P00'.*'age'"),
        ("clinical", lambda f: format_text(f).replace('MN"', "MN", 1), "line 3: a quotation mark is not closed"),
        ("clinical", lambda f: bytes(range(256)) * 4, "not text in one encoding"),
    ],
)
def test_invalid_input_is_named_with_its_file_and_location(frames, read, name, change, message):
    with pytest.raises(InputError, match=rf"{name}\.csv.*{message}"):
        read(frames | {name: change(frames[name])})


def test_a_long_file_is_read_in_batches_with_its_lines_counted(frames, read, monkeypatch):
    for module in (lines, text_sheet):
        monkeypatch.setattr(module, "CHUNK_SIZE", 500)
    values = np.random.default_rng(0).normal(5, 1, (400, 12)).round(2)
    values[:100] = 0  # So the first rows don't show the decimal mark.
    values[200, 3] = np.nan
    genes = pd.DataFrame(values, columns=frames["survival"]["sample"]).rename(index="G{}".format).reset_index()
    saved = format_text(genes, sep=";", decimal=",", na_rep=" Not available")
    actual = read(frames | {"expression": saved}).cohort.blocks["expression"].values
    np.testing.assert_array_equal(actual, values.T.astype(np.float32))
    with pytest.raises(InputError, match="line 352, column 'P07'"):
        read(frames | {"expression": replace_cell(genes, 350, "P07", "x")})


@pytest.mark.parametrize("quantity", ["patients", "rows", "columns", "values", "bytes", "clinical columns"])
def test_input_past_a_limit_is_refused(frames, read, monkeypatch, quantity):
    monkeypatch.setitem(limits.LIMITS, quantity, 4)
    with pytest.raises(InputError, match=f"over the limit of 4 {quantity}"):
        read(frames)


def test_the_encoding_sample_may_end_before_the_first_accent(save, monkeypatch):
    monkeypatch.setattr(lines, "ENCODING_SAMPLE_BYTES", 100)
    text = "id,site\n" + "P1,Oslo\n" * 50 + "P2,Zürich\n"
    directory = save({"utf8.csv": text.encode(), "ansi.csv": text.encode("cp1252")})
    assert read_table(directory / "utf8.csv")["site"].iloc[-1] == "Zürich"
    with pytest.raises(InputError, match="Save it again as UTF-8"):
        read_table(directory / "ansi.csv")


@pytest.mark.parametrize("mark", [".", ","])
def test_number_rows_with_missing_and_irregular_cells(mark):
    def parse_rows(*rows):
        return parse_number_rows([row.replace(".", mark) for row in rows], 3, mark, "\t")

    actual = parse_rows("\t1.5\tNA", "-2e-3\t 7. \t\N{EN DASH}", " NaN\t+4\t")
    np.testing.assert_array_equal(actual, np.float32([[np.nan, 1.5, np.nan], [-2e-3, 7, np.nan], [np.nan, 4, np.nan]]))
    for rows in (["1\t2", "3\t4\t5\t6"], ["1\t2\tx"], ["1\tinf\t2"], ["1\t2 3\t4"]):
        assert parse_rows(*rows) is None
    assert parse_number_rows(["1.234\t1,5"], 2, mark, "\t") is None


cells = st.text('ab é,;"\t7.', min_size=1, max_size=6).map(lambda cell: f"x{cell}x")


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_quoted_text_round_trips(tmp_path_factory, rows, separator):
    frame = pd.DataFrame(rows, columns=["one", "two"]).assign(id="007")
    file = tmp_path_factory.getbasetemp() / "any.csv"
    frame.to_csv(file, sep=separator, index=False, quoting=csv.QUOTE_ALL)
    pd.testing.assert_frame_equal(read_table(file), frame)
