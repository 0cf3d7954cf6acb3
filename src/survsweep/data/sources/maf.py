"""Somatic variants in Mutation Annotation Format, as a block of 0 and 1 by gene."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd

from survsweep.core.errors import InputError
from survsweep.data.clinical.sample_index import BARCODE, get_sample_key
from survsweep.data.formats.columns import find_column_index, read_columns
from survsweep.data.formats.layout import NotATableError
from survsweep.data.formats.limits import check_limit
from survsweep.data.formats.sheets import Sheet
from survsweep.data.formats.tables import read_cells
from survsweep.data.formats.text_normalization import make_slug, match_columns
from survsweep.data.omics.matrices import Matrix
from survsweep.data.sources.base import AUXILIARY, DataSource, FilePattern, NamedTable, ReadContext, SourceFile

MAF_FILE = FilePattern(r"\.maf(\.txt|\.tsv)?(\.gz)?$", "mutation", is_per_sample=True)
_COLUMN_NAMES = {
    "sample": "tumor_sample_barcode tumour_sample_barcode sample sample_id",
    "gene": "hugo_symbol hugo_gene_symbol gene_symbol symbol gene",
    "effect": "variant_classification mutation_type consequence effect",
    "status": "mutation_status",
}
# MAF's variant classes and Sequence Ontology terms.
_PROTEIN_ALTERING = re.compile(
    r"frame_?shift|in_?frame|missense|nonsense|nonstop|non_?synonymous|splice_(site|acceptor|donor)(?!_region|_5th)"
    r"|start_(site|lost|codon_(snp|ins|del))|stop_?(gain|los)|initiator_codon|protein_altering"
)
_NOT_SOMATIC = ("germline", "wildtype", "loh")
_TCGA_SAMPLE_LENGTH = len("TCGA-AA-0001-01")


class MafSource(DataSource):
    """A sample counts as sequenced if it has any variant, or if the study lists it as sequenced."""

    suffixes = ("maf",)
    file_patterns = (MAF_FILE,)

    def accepts_file(self, file: SourceFile) -> bool:
        if file.role == AUXILIARY or re.search(MAF_FILE.regex, file.path.name.lower()):
            return True
        if not file.header:  # A study without variants has only the header.
            return any("tumor_sample_barcode" in line.lower() for line in file.first_lines)
        has_columns = (find_column_index(file.header[:200], _COLUMN_NAMES[key]) is not None for key in _COLUMN_NAMES)
        has_sample, has_gene, has_effect, _ = has_columns
        has_alleles = find_column_index(file.header[:200], "tumor_seq_allele2") is not None
        return has_sample and has_gene and (has_effect or has_alleles)

    def read_tables(self, files: Sequence[SourceFile], context: ReadContext) -> Iterator[NamedTable]:
        auxiliary = [file for file in files if file.role == AUXILIARY]
        variants: dict[SourceFile, pd.DataFrame] = {}
        for file in files:
            try:
                if file.role != AUXILIARY:
                    variants[file] = read_variants(file.sheet)
            except NotATableError:
                context.unread_files[file.path.name] = "it has no variants"
        if not variants:
            context.unread_files |= {file.path.name: "it describes a MAF, and none was read" for file in auxiliary}
            return
        _check_disjoint_samples(variants)
        first, *_ = variants
        panels = _read_panel_matrix(auxiliary)
        listed = [*panels, *(sample for file in (*variants, *auxiliary) for sample in _read_sequenced_samples(file))]
        block = first.get_block("mutation")
        title = first.path.name if len(variants) == 1 else f"{len(variants)} MAF files"
        matrix = build_mutation_matrix(
            str(first.path), title, pd.concat(variants.values()), listed, context.known_features.get(block, ())
        )
        if not listed:
            context.notes.append(f"No list of sequenced samples was found, so a sample without variants lacks {block}.")
        _mask_uncovered_genes(matrix, panels, auxiliary, context)
        yield NamedTable(first, block, matrix)


def read_variants(sheet: Sheet) -> pd.DataFrame:
    """Return the `sample` and `gene` of each variant. `gene` is None unless it is somatic and alters the protein."""
    columns = {key: find_column_index(sheet.header, names) for key, names in _COLUMN_NAMES.items()}
    if columns["sample"] is None or columns["gene"] is None:
        raise InputError(f"{sheet.name} is not a MAF: it needs the columns Hugo_Symbol and Tumor_Sample_Barcode.")
    cells = read_columns(sheet, columns).dropna(subset="sample")
    excluded_statuses = [status for status in cells["status"].dropna().unique() if make_slug(status) in _NOT_SOMATIC]
    is_counted = ~cells["status"].isin(excluded_statuses)
    if columns["effect"] is not None:
        is_counted &= is_protein_altering(cells["effect"])
    return cells[["sample"]].assign(gene=cells["gene"].where(is_counted, None))


def is_protein_altering(effects: pd.Series) -> pd.Series:
    """Return whether each variant class or consequence changes the protein's sequence."""
    return effects.isin([effect for effect in effects.dropna().unique() if _PROTEIN_ALTERING.search(make_slug(effect))])


def build_mutation_matrix(
    name: str, title: str, variants: pd.DataFrame, sequenced: Iterable[str], known_genes: Collection[str]
) -> Matrix:
    """Return a samples x genes matrix, with 1 where `variants` (as from `read_variants`) has the pair, else 0.

    Args:
        name: The input's name in messages.
        title: Its name in the dataset summary.
        variants: The columns `sample` and `gene`.
        sequenced: Samples that get a row even if they have no variant.
        known_genes: A fitted model's genes, which get a column even if no sample has a variant in them.
    """
    samples = list(variants["sample"].unique())
    keys = set(map(_get_specimen_key, samples))
    samples = pd.Index([*samples, *dict.fromkeys(name for name in sequenced if _get_specimen_key(name) not in keys)])
    variants = variants.dropna(subset="gene")
    genes = pd.Index(sorted({*variants["gene"].unique(), *known_genes}))
    if genes.empty:
        raise InputError(
            f"{name} has no protein-altering somatic variant, such as Missense_Mutation. "
            "Check its variant classes, or leave its block out with dataset.blocks."
        )
    check_limit("values", len(samples) * len(genes), name)
    values = np.zeros((len(samples), len(genes)), np.float32)
    values[samples.get_indexer(variants["sample"]), genes.get_indexer(variants["gene"])] = 1
    return Matrix(name, title, list(samples), list(genes), values, [f"'{sample}'" for sample in samples], "as_is")


def _get_specimen_key(sample: str) -> str:
    """A MAF may name TCGA aliquots, where the list of sequenced samples has only their first four fields."""
    key = get_sample_key(sample)
    return key[:_TCGA_SAMPLE_LENGTH] if BARCODE.fullmatch(key) else key


def _check_disjoint_samples(variants: dict[SourceFile, pd.DataFrame]) -> None:
    files: dict[str, SourceFile] = {}
    for file, cells in variants.items():
        for sample in cells["sample"].unique():
            if (other := files.setdefault(sample, file)) is not file:
                raise InputError(
                    f"{other.path} and {file.path} both have variants of '{sample}'. "
                    f"Choose one, as in dataset.files.mutation={other.path.name}."
                )


def _read_list_field(file: SourceFile, name: str) -> list[str]:
    """Return the whitespace-separated values of the line `name: ...` near the start of a cBioPortal file."""
    matches = (re.match(rf"#? *{name} *:(.*)", line) for line in islice(file.lines, 20))
    return next((match[1].split() for match in matches if match), [])


def _read_sequenced_samples(file: SourceFile) -> list[str]:
    return _read_list_field(file, "(?:sequenced_samples|case_list_ids)")


def _read_panel_matrix(auxiliary: Sequence[SourceFile]) -> dict[str, str]:
    """Return the gene panel of each sequenced sample, if the study has a gene panel matrix."""
    for file in auxiliary:
        if "matrix" in file.path.name.lower():
            cells = read_cells(file.sheet)
            for column in match_columns(cells, ["mutations"]):
                return dict(cells[[cells.columns[0], column]].dropna().to_numpy())
    return {}


def _mask_uncovered_genes(
    matrix: Matrix, panels: dict[str, str], auxiliary: Sequence[SourceFile], context: ReadContext
) -> None:
    """Replace 0 with NaN, in place, for the genes that a sample's panel does not cover."""
    is_covered = {
        panel: np.isin(np.array(matrix.features), genes)
        for file in auxiliary
        if (genes := _read_list_field(file, "gene_list"))
        for panel in _read_list_field(file, "stable_id")
    }
    for sample, row in zip(matrix.samples, matrix.values, strict=True):
        if (panel := panels.get(str(sample))) in is_covered:
            row[~is_covered[str(panel)] & (row == 0)] = np.nan
    if len(names := set(panels.values())) > 1 and (undefined := sorted(names - is_covered.keys())):
        context.notes.append(
            f"The samples were sequenced with several gene panels, and {', '.join(undefined)} have no definition, so a "
            "gene that they do not cover counts as not mutated. Add their data_gene_panel_*.txt files."
        )
