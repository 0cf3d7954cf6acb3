"""Every registered source gives the reference cohort, however its files were saved."""

import csv
import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest
from data.sources.portal_files import AGES, DAYS, EVENTS, GENES, PLAIN, VALUES, WRITERS, format_frame

from survsweep.data import sources
from survsweep.data.sources.registry import get_sources


def rewrite_rows(text, **options):
    csv.writer(buffer := io.StringIO(), **options).writerows(csv.reader(text.splitlines(), delimiter="\t"))
    return buffer.getvalue()


VARIANTS = {
    "original": lambda text: text,
    "commas": rewrite_rows,
    "semicolons": lambda text: rewrite_rows(text, delimiter=";"),
    "upper case": str.upper,
    "title and blank lines": lambda text: "Our export\n\n" + text.replace("\n", "\n\n"),
    "gzipped UTF-16": lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-16")),
}


def assert_reference_cohort(cohort):
    np.testing.assert_array_equal(cohort.outcome.time, DAYS)
    np.testing.assert_array_equal(cohort.outcome.event, EVENTS)
    np.testing.assert_array_equal(cohort.covariates.to_numpy(), AGES[:, None])
    assert list(cohort.blocks["expression"].features) == GENES
    np.testing.assert_array_equal(cohort.blocks["expression"].values, VALUES.T.astype(np.float32))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("source", get_sources())
def test_source_gives_the_reference_cohort(read, source, variant):
    files = {name: format_frame(f) if isinstance(f, pd.DataFrame) else f for name, f in WRITERS[source]().items()}
    files = {name: VARIANTS[variant](text) if isinstance(text, str) else text for name, text in files.items()}
    assert_reference_cohort(read(files).cohort)


NEW_SOURCE = """
import json
import pandas as pd
from survsweep.data.formats.sheets import FrameSheet
from survsweep.data.sources.base import DataSource, NamedTable

class BiobankSource(DataSource):
    suffixes = ("biobank",)

    def accepts_file(self, file):
        return file.path.suffix == ".biobank"

    def read_tables(self, files, context):
        for file in files:
            for role, columns in json.loads(file.path.read_text()).items():
                yield NamedTable(file, role, FrameSheet(pd.DataFrame(columns), f"{file.path} {role}", role))
"""


def test_a_source_is_added_with_one_file(read, tmp_path, monkeypatch, request):
    (tmp_path / "biobank.py").write_text(NEW_SOURCE)
    monkeypatch.setattr(sources, "__path__", [*sources.__path__, str(tmp_path)])
    get_sources.cache_clear()
    request.addfinalizer(get_sources.cache_clear)
    request.addfinalizer(lambda: sys.modules.pop(f"{sources.__name__}.biobank"))
    tables = pd.Series({name.removesuffix(".tsv"): frame.to_dict("list") for name, frame in PLAIN.items()})
    assert_reference_cohort(read({"study.biobank": tables.to_json()}).cohort)
