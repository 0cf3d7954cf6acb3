"""The file names of UCSC Xena's TCGA and GDC hubs, and of GISTIC's output. All are plain tables."""

from survsweep.data.sources.base import UNUSED, DataSource, FilePattern


class XenaSource(DataSource):
    """Xena's expression values are already log2(1 + x)."""

    suffixes = ("xena",)
    file_patterns = (
        FilePattern(r"methylation450$", "methylation", "as_is"),
        FilePattern(r"methylation27$", "methylation", "as_is"),
        FilePattern(
            r"somaticmutation|masked_cnv|segment_cnv|allele_cnv|_snv$", UNUSED, reason="Xena's variants or segments"
        ),
        FilePattern(r"hiseqv2$", "expression", "log"),
        FilePattern(r"hiseqv2_pancan$", "expression", "log"),
        *(
            FilePattern(rf"^(tcga|target|cptac)_\w+_(star|htseq)_{unit}$", "expression", "log")
            for unit in ("fpkm", "tpm", "fpkm_uq", "counts")
        ),
        FilePattern(r"gistic2?_all_thresholded|^all_thresholded|^tcga_[a-z]+_gistic$", "cnv", "calls"),
        FilePattern(r"gistic2?_all_data|^all_data_by_genes", "cnv", "log_ratio"),
        *(
            FilePattern(rf"gene_level_{caller}$", "cnv", "absolute")
            for caller in ("ascat3", "ascat2", "ascat_ngs", "absolute")
        ),
        FilePattern(r"mirna_hiseq_gene$|^tcga_[a-z]+_mirna$", "mirna", "log"),
        FilePattern(r"mirna_ga_gene$", "mirna", "log"),
    )
