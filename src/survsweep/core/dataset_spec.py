"""Where a cohort comes from and how to read it."""

import os
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from survsweep.core.cohort import Scale
from survsweep.core.spec import Spec

_SIMULATION_FIELDS = ("patients", "genes", "cnvs", "signal", "seed")
_DOWNLOAD_FIELDS = ("cohort", "hub", "base_url", "downloads")
_READER_FIELDS = (
    *("files", "scales", "sample_types", "where", "id_column", "batch_column"),
    *("time_column", "time_unit", "event_column", "event_value", "endpoint", "date_order", "ignore_entry_times"),
)
_INAPPLICABLE_FIELDS = {
    "simulated": ("path", *_DOWNLOAD_FIELDS, *_READER_FIELDS),
    "folder": (*_SIMULATION_FIELDS, *_DOWNLOAD_FIELDS),
    "tcga": _SIMULATION_FIELDS,
    "stored": (*_SIMULATION_FIELDS, *_DOWNLOAD_FIELDS, *_READER_FIELDS, "clinical", "blocks"),
}


class DatasetSpec(Spec):
    """The `dataset.*` settings: the source of a cohort, and how its tables are interpreted."""

    source: Literal["simulated", "folder", "tcga", "stored"]
    name: str | None = None
    path: str | None = None
    """A directory of tables, or one table."""
    files: dict[str, str] = Field(default={})
    """Files by what they hold: `survival`, `clinical`, `probemap`, or a block's name. Relative to `path`."""
    blocks: list[str] | None = None
    """The omics blocks to use; all that are found, if not given."""
    scales: dict[str, Scale] = Field(default={})
    missing_blocks: Literal["auto", "drop", "keep"] = "auto"
    """What happens to patients who lack a block. `auto` drops them if they are at most 10%, and else keeps them."""

    clinical: list[str] | None = None
    """Covariates by column name or role; age, sex, stage and grade, if not given."""
    id_column: str | None = None
    batch_column: str | None = Field(default=None, min_length=1)
    """The clinical column of technical batches. Blocks are adjusted for it, and patients compared within it."""
    where: dict[str, str] = Field(default={})
    """Keeps the patients who have this value in this clinical column."""
    sample_types: list[int] = Field(default=[1, 3, 9], min_length=1)
    """TCGA sample type codes, the preferred one first. These three are the primary tumours."""

    endpoint: str = "OS"
    time_column: str | None = None
    time_unit: Literal["days", "weeks", "months", "years"] | None = None
    event_column: str | None = None
    event_value: str | list[str] | None = None
    """The value that means the event, or a list of them. Every other value is censored."""
    date_order: Literal["dmy", "mdy"] | None = None
    """The order of day and month in dates such as 01/02/2024."""
    ignore_entry_times: bool = False
    """Accepts a cohort with delayed entry, as if every patient were at risk from time 0."""

    cohort: str | None = Field(default=None, pattern=r"^[A-Z]{2,10}$")
    hub: Literal["tcga", "gdc"] = "tcga"
    base_url: str | None = Field(default=None, pattern=r"^https?://")
    downloads: str | None = None
    """The download directory. Defaults to the user's cache directory."""

    patients: int = Field(default=400, ge=10, le=100_000)
    genes: int = Field(default=500, ge=0, le=1_000_000)
    cnvs: int = Field(default=200, ge=0, le=1_000_000)
    signal: float = Field(default=1.0, ge=0, le=10)
    seed: int = Field(default=0, ge=0)

    @field_validator("endpoint", "cohort", mode="before")
    @classmethod
    def _normalize_code(cls, value: object) -> object:
        return value.strip().upper().removeprefix("TCGA-") if isinstance(value, str) else value

    @field_validator("event_value", mode="before")
    @classmethod
    def _convert_to_text(cls, value: object) -> object:
        if isinstance(value, list | tuple):
            if not value:
                raise ValueError("List at least one value")
            return [str(item) for item in value]
        return str(value) if isinstance(value, bool) else value

    @field_validator("clinical", "blocks", "sample_types", mode="before")
    @classmethod
    def _wrap_in_list(cls, value: object) -> object:
        return [value] if isinstance(value, str | int) else value

    @model_validator(mode="after")
    def _check_source_fields(self) -> Self:
        for key in _INAPPLICABLE_FIELDS[self.source]:
            if getattr(self, key) != type(self).model_fields[key].default:
                hint = " To read your own files, add dataset=folder." if self.source == "simulated" else ""
                raise ValueError(f"dataset.{key} does not apply to a {self.source} dataset.{hint}")
        if self.source in ("folder", "stored") and not (self.path or self.files):
            raise ValueError("Say where the tables are, with dataset.path=DIR.")
        if self.source == "tcga" and not self.cohort:
            raise ValueError("Say which TCGA cohort, as in dataset.cohort=LUSC.")
        return self

    @property
    def label(self) -> str:
        """The dataset's name in results."""
        if self.name or self.cohort or not self.path:
            return self.name or (self.cohort or self.source).lower()
        path = Path(_make_absolute(self.path))
        return (path.name.split(".")[0] if path.is_file() else path.name) or self.source

    def resolve_paths(self) -> Self:
        """Return a copy with absolute paths, which is independent of the working directory."""
        path = self.path and _make_absolute(self.path)
        base = Path() if not path else Path(path).parent if Path(path).is_file() else Path(path)
        files = {name: _make_absolute(base / Path(file).expanduser()) for name, file in self.files.items()}
        downloads = self.downloads and _make_absolute(self.downloads)
        return self.model_copy(update={"path": path, "files": files, "downloads": downloads})


def _make_absolute(path: str | Path) -> str:
    # Links are not followed: a file's own name says what it holds, and a directory's is the dataset's label.
    return os.path.abspath(Path(path).expanduser())  # noqa: PTH100
