"""Classifies a file by its name."""

import re
from dataclasses import dataclass
from pathlib import Path

from survsweep.data.formats.text_normalization import make_slug
from survsweep.data.sources.base import CLINICAL, PROBEMAP, SAMPLE_SHEET, UNUSED, FilePattern
from survsweep.data.sources.registry import get_sources

_TABLE_SUFFIXES = ("tsv", "csv", "txt", "tab", "parquet", "pq", "xlsx", "xlsm", "gz")
_NON_TABLE = re.compile(
    r"^([.~_]|meta_|readme|licen[cs]e|manifest|gdc_manifest)"
    r"|\.(md|pdf|docx?|pptx?|html|xml|json|ya?ml|py|r|rmd|sh|ipynb|log|png|jpe?g|svg|svs|db|bak|part|parcel)$"
)

# Keywords in the names of files that match no portal's pattern. An empty role stands for the keyword itself.
_KEYWORDS = [
    (r"probemap", PROBEMAP),
    (r"sample_?sheet", SAMPLE_SHEET),
    (r"splits?|predictions?|seg|segments?", UNUSED),
    (r"clinical(?:matrix)?|clin|pheno(?:types?)?|covariates|metadata", CLINICAL),
    (r"mirna|microrna|rppa|prote(?:in|ome|omics)(?!_coding)|methylation|mutations?|metabol\w*?", ""),
    (r"cnvs?|s?cna|gistic2?|copy_?number", "cnv"),
    (r"^genes$|expression|exprs?|exp|gex|m?rna|m?rna_?seq|transcriptome|fpkm|rpkm|tpm|cpm|counts|rsem", "expression"),
    (r"survival|surv|outcomes?|cdr", CLINICAL),
]
# A name with several of these is ambiguous. `protein_expression` and `mutation_counts` are not.
_ASSAY_KEYWORDS = [
    (r"mutations?", ""),
    (r"methylation", ""),
    (r"cnvs?|s?cna|copy_?number", "cnv"),
    (r"expression|exprs?|gex|m?rna|m?rna_?seq|transcriptome", "expression"),
]


@dataclass(frozen=True)
class FileClassification:
    """The `pattern` that a name matches, and its `rank` among the sources' patterns (None for a keyword)."""

    pattern: FilePattern
    rank: int | None = None
    candidates: tuple[str, ...] = ()
    """The blocks that an ambiguous name mentions."""


def normalize_file_stem(name: str) -> str:
    """Return `name` in snake case, without its table suffixes."""
    return make_slug(re.sub(_build_suffix_regex(), "", name, flags=re.IGNORECASE))


def classify_file(name: str) -> FileClassification:
    """Classify a file or sheet name by the sources' patterns, or else by its keywords."""
    stem = normalize_file_stem(name)
    patterns = (pattern for source in get_sources().values() for pattern in source.file_patterns)
    for rank, pattern in enumerate(patterns):
        if re.search(pattern.regex, stem) or re.search(pattern.regex, name.lower()):
            return FileClassification(pattern, rank)
    stems = (stem, normalize_file_stem(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", name)))
    role = next(iter(_match_keywords(stems, _KEYWORDS)), None)
    candidates = _match_keywords(stems, _ASSAY_KEYWORDS)
    if len(candidates) > 1 and role in candidates:
        return FileClassification(FilePattern("", None), candidates=tuple(candidates))
    return FileClassification(FilePattern("", role, reason="its name indicates splits, predictions or segments"))


def is_table_candidate(file: Path) -> bool:
    """Return whether the name of `file` has a table suffix or indicates a role."""
    name = file.name.lower()
    if _NON_TABLE.search(name):
        return False
    has_table_suffix = re.search(_build_suffix_regex(), name) and not name.endswith(".tar.gz")
    return bool(has_table_suffix or classify_file(file.name).pattern.role)


def _build_suffix_regex() -> str:
    suffixes = [*_TABLE_SUFFIXES, *(suffix for source in get_sources().values() for suffix in source.suffixes)]
    return rf"(\.({'|'.join(suffixes)}))+$"


def _match_keywords(stems: tuple[str, ...], keywords: list[tuple[str, str]]) -> list[str]:
    roles = []
    for regex, role in keywords:
        for stem in stems:
            if match := re.search(rf"(?:^|_)({regex})(?:_|\d|$)", stem):
                roles.append(role or match[1])
                break
    return roles
