"""Input size limits. A pan-cancer cohort has 11,000 patients and 670 million values."""

from survsweep.core.errors import InputError

LIMITS = {
    "patients": 100_000,
    "rows": 10_000_000,
    "columns": 2_000_000,
    "values": 3_000_000_000,
    "characters in a line": 64_000_000,
    "clinical columns": 5_000,
    "cells of text": 50_000_000,
    "bytes of Excel": 100_000_000,
    "bytes": 50_000_000_000,
}
_REMEDIES = {
    "clinical columns": "Put the omics in a separate file, or start their names with gene_ or cnv_.",
    "bytes of Excel": "Save it as CSV or Parquet.",
    "characters in a line": "Check that it is a table.",
}


def check_limit(quantity: str, count: float, input_name: object) -> None:
    """Raise InputError, naming `input_name`, if `count` exceeds `LIMITS[quantity]`."""
    if count > LIMITS[quantity]:
        remedy = _REMEDIES.get(quantity, "Keep only the patients and features that you need.")
        raise InputError(f"{input_name} is over the limit of {LIMITS[quantity]:,} {quantity}. {remedy}")
