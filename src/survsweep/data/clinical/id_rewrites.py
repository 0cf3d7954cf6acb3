"""Undoes the changes that R, pandas and read-counting tools make to sample IDs."""

import re
from collections.abc import Sequence
from os.path import commonprefix

# What aligners, counting tools and array software append to a sample's name.
FILE_SUFFIX = re.compile(
    r"(?:[._/-]?(?:aligned|sortedbycoord|totranscriptome|readspergene|accepted_hits)"
    r"|[._/-](?:sorted|sort|out|markdup|dedup|rmdup|trimmed|star|hisat2|genome|genes|quant|abundance|htseq|counts?))*"
    r"\.(?:bam|sam|cram|cel|sf|results|tab|tsv|txt|fastq|fq)(?:\.gz)?$|[._ ]avg[._ ]signal$",
    re.IGNORECASE,
)
_PUNCTUATION = re.compile(r"[\W_]")
_R_PREFIX = re.compile(r"^X(?=[\d.])")
_INTEGER = re.compile(r"0*(\d+)(\.0)?")


def canonicalize_id(name: str) -> str:
    """Return a form of `name` that is invariant to R's `make.names` and to parsing as a number."""
    key = _R_PREFIX.sub("", _PUNCTUATION.sub(".", name.strip().upper()))
    number = _INTEGER.fullmatch(key)
    return number[1] if number else key


def list_id_candidates(names: Sequence[str]) -> dict[str, list[str]]:
    """Map each of `names` to the IDs that it may stand for, the likeliest first: `star/P1.sorted.bam` -> `P1`."""
    candidates = {name: [name] for name in names}
    stems = {name: stem for name in names if (stem := FILE_SUFFIX.sub("", name.replace("\\", "/"))) != name}
    # R turns the slashes of a path into dots, so any prefix that all names share may be a directory.
    offsets = [dot.end() for dot in re.finditer(r"\.", commonprefix(list(stems.values())))]  # noqa: RUF071
    for name, stem in stems.items():
        candidates[name] = [stem.rpartition("/")[2]] if "/" in stem else [stem[start:] for start in (0, *offsets)]
    return candidates
