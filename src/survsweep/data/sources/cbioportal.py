"""A cBioPortal study. Its files are plain tables and a MAF, so only their names and precedence are defined here."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from survsweep.data.sources.base import AUXILIARY, CLINICAL, UNUSED, DataSource, FilePattern

_build_pattern = partial(FilePattern, allows_ties=True)
_MRNA = r"^data_(mrna|expression|rna_seq)"
_SEQUENCING = r"^data_(mrna_seq|rna_seq)(_v2)?"


class CBioPortalSource(DataSource):
    """Measured values precede z-scores, sequencing precedes arrays, and calls precede log ratios."""

    file_patterns = (
        FilePattern(r"^data_(clinical|bcr_clinical)", CLINICAL),
        FilePattern(r"^data_.*normal(?!i[sz])", UNUSED, reason="normal tissue"),
        FilePattern(r"^data_.*outlier", UNUSED, reason="outlier calls"),
        *(
            _build_pattern(rf"{_SEQUENCING}_({unit})$", "expression", "linear")
            for unit in ("rsem|expression_median", "tpm", "fpkm", "rpkm", "cpm", "mrna")
        ),
        _build_pattern(rf"{_SEQUENCING}(?!.*zscore)", "expression"),
        _build_pattern(rf"{_MRNA}(?!.*zscore)", "expression"),
        _build_pattern(rf"{_MRNA}.*zscores?_ref_all", "expression", "zscore"),
        _build_pattern(rf"{_MRNA}.*zscore", "expression", "zscore"),
        _build_pattern(r"^data_cna(_discrete|_long)*$", "cnv", "calls"),
        _build_pattern(r"^data_(log2|linear)_?cna$", "cnv", "log_ratio"),
        _build_pattern(r"^data_cna_(?!hg|seg)", "cnv"),
        _build_pattern(r"^data_rppa$", "rppa", "log"),
        _build_pattern(r"^data_rppa_zscores$", "rppa", "zscore"),
        _build_pattern(r"^data_protein_quantification$", "protein"),
        _build_pattern(r"^data_protein_quantification_zscores$", "protein", "zscore"),
        _build_pattern(r"^data_mirna(?!.*zscore)", "mirna"),
        _build_pattern(r"^data_mirna.*zscore", "mirna", "zscore"),
        *(
            _build_pattern(rf"^data_methylation_{platform}$", "methylation", "as_is")
            for platform in ("hm27_hm450(_merged)?", "hm450(_merged)?", "epic", "hm27")
        ),
        _build_pattern(r"^data_methylation", "methylation"),
        *(_build_pattern(rf"^data_mutations{variant}$", "mutation") for variant in ("", "_extended", "_mskcc")),
        FilePattern(r"^data_gene_(panel|matrix)|^cases_sequenced$", AUXILIARY),
        FilePattern(
            r"^data_(mutations?_|mutational|sv$|fusions|timeline|gistic_genes|armlevel|resource|mutsig|cna_(hg|seg)"
            r"|genetic_ancestry|microbiome)",
            UNUSED,
            reason="a cBioPortal data type that is not supported",
        ),
    )

    def list_nested_files(self, directory: Path, files: Sequence[Path]) -> list[Path]:
        return list(directory.glob("case_lists/cases_sequenced.txt"))
