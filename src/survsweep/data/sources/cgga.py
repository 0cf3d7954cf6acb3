"""The file names of the Chinese Glioma Genome Atlas. All are plain tables."""

from survsweep.data.sources.base import CLINICAL, UNUSED, DataSource, FilePattern


class CggaSource(DataSource):
    """RSEM values precede read counts, and those precede arrays."""

    file_patterns = (
        FilePattern(r"^cgga_.*clinical", CLINICAL),
        FilePattern(r"^cgga_.*(normal(?!i[sz])|control)", UNUSED, reason="normal tissue"),
        FilePattern(r"^cgga_mrnaseq_.*rsem", "expression"),
        FilePattern(r"^cgga_mrnaseq_.*read_counts", "expression"),
        FilePattern(r"^cgga_mrna_array_", "expression"),
        FilePattern(r"^cgga_microrna_array_", "microrna"),
        FilePattern(r"^cgga_methyl_array_", "methylation"),
    )
