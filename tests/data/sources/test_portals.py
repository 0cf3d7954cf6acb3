"""The variations of each source's layout, and its errors."""

import numpy as np
import pandas as pd
import pytest
from data.sources import portal_files as portal
from data.sources.portal_files import ACCESSIONS, AGES, CLINICAL, DAYS, EVENTS, GENES, PATIENTS, PLAIN, SAMPLES, VALUES

from survsweep.core.errors import InputError
from survsweep.data.load import load_new_patients

SERIES = "GSE1_series_matrix.txt"


def assert_values(dataset, expected=VALUES, block="expression"):
    np.testing.assert_array_equal(dataset.cohort.blocks[block].values, expected.T.astype(np.float32))


def assert_outcome(dataset):
    outcome = dataset.cohort.outcome
    assert (outcome.time.tolist(), outcome.event.tolist()) == (DAYS.tolist(), EVENTS.tolist())


def test_geo_supplementary_matrix_is_matched_by_sample_title(read):
    titles = [f"Case {number:02}" for number in range(12)]
    supplement = VALUES.set_axis(titles, axis=1).iloc[:, ::-1].reset_index()
    dataset = read(portal.write_geo(has_values=False) | {"GSE1_log_expression.txt": supplement})
    assert_values(dataset)
    assert_outcome(dataset)


def test_geo_platforms_need_a_choice_and_truncation_is_detected(read):
    text = portal.write_geo()[SERIES]
    files = {"GSE1-GPL1_series_matrix.txt": text, "GSE1-GPL2_series_matrix.txt": text}
    with pytest.raises(InputError, match="several files for expression"):
        read(files)
    assert_values(read(files, files={"expression": "GSE1-GPL2_series_matrix.txt"}))
    with pytest.raises(InputError, match="is truncated"):
        read({SERIES: text[: text.index('"PTEN"')]})


def test_geo_series_type_names_the_block_and_a_workbook_is_read(read):
    text = '!Series_type\t"Non-coding RNA profiling by array"\n' + portal.write_geo()[SERIES]
    assert_values(read({"GSE1.xlsx": portal.serialize_workbook(text.replace('"', ""))}), block="mirna")


@pytest.mark.parametrize("has_key_columns", [False, True])
def test_geoquery_table_with_several_pairs_in_a_cell(read, has_key_columns):
    table = pd.DataFrame({"geo_accession": ACCESSIONS, "status": "Public on Mar 02 2020"}, ACCESSIONS)
    table["characteristics_ch1"] = [f"Age: {age}; os (days): {days}" for age, days in zip(AGES, DAYS, strict=True)]
    table["characteristics_ch1.1"] = [f"vital status: {status}" for status in portal.STATUS]
    table["characteristics_ch1.2"] = "response (0: no, 1: yes): 1"
    if has_key_columns:
        table["vital status:ch1"] = portal.STATUS
    dataset = read({"pdata.csv": table.to_csv(), "exprs.csv": VALUES.set_axis(ACCESSIONS, axis=1).to_csv()})
    assert_outcome(dataset)
    assert dataset.account.clinical == ["Age"]
    assert "response (0: no, 1: yes)" in dataset.account.clinical_left_out


def test_gct_1_2_and_its_declared_size(read):
    rows = [["#1.2"], [6, 12], ["Name", "Description", *SAMPLES], *([g, 7157, *VALUES.loc[g]] for g in GENES)]
    assert_values(read({"clinical.tsv": CLINICAL, "array.gct": portal.format_rows(*rows)}), block="array")
    with pytest.raises(InputError, match="declares 6 features, but the file has 5"):
        read({"clinical.tsv": CLINICAL, "rna.gct": portal.format_rows(*rows[:-1])})


def test_anndata_with_sparse_values_and_default_indices(read):
    from scipy import sparse

    observations = CLINICAL.assign(OS=pd.Categorical(portal.STATUS)).rename(index=str)
    features = pd.DataFrame({"gene_symbol": GENES}).rename(index=str)
    values = sparse.csr_matrix(VALUES.T.to_numpy())
    content = portal.serialize_anndata(values, observations, features, layers={"raw": values * 2})
    dataset = read({"protein.h5ad": content})
    assert_values(dataset, block="protein")
    assert_outcome(dataset)
    assert list(dataset.cohort.blocks["protein"].features) == GENES
    assert list(dataset.unread_files) == ["protein.h5ad [raw]"]
    with pytest.raises(InputError, match="truncated, or not AnnData"):
        read({"protein.h5ad": content[:2000]})


def test_anndata_of_single_cells_is_refused(read):
    observations = pd.concat([CLINICAL] * 30, ignore_index=True).rename(index="cell{}".format)
    with pytest.raises(InputError, match="single-cell"):
        read({"cells.h5ad": portal.serialize_anndata(np.ones((360, 6)), observations, pd.DataFrame(index=GENES))})


def test_icgc_sequencing_precedes_arrays_and_needs_specimen_types(read):
    files = portal.write_icgc()
    header = ["icgc_donor_id", "icgc_specimen_id", "gene_id", "normalized_read_count", "raw_read_count"]
    rows = [[f"DO{n:02}", f"SP{n + 1:02}", gene, 1e-5, 64] for n in range(12) for gene in GENES]
    variants = [[f"SP{n + 1:02}", "ENSG1", "missense_variant" if n % 2 else "intron_variant"] for n in range(12)]
    files["exp_seq.OV-AU.tsv"] = portal.format_rows(header, *rows)
    files["simple_somatic_mutation.open.OV-AU.tsv"] = portal.format_rows(
        ["icgc_specimen_id", "gene_affected", "consequence_type"], *variants
    )
    dataset = read(files)
    np.testing.assert_allclose(dataset.cohort.blocks["expression"].values, np.ones((12, 6)), atol=1e-6)
    assert dataset.cohort.blocks["mutation"].values[:, 0].tolist() == [0, 1] * 6
    assert list(dataset.unread_files) == ["exp_array.OV-AU.tsv"]
    with pytest.raises(InputError, match="raw_read_count has fractions"):
        read(files | {"exp_seq.OV-AU.tsv": files["exp_seq.OV-AU.tsv"].replace("\t64", "\t1.384", 1)})
    del files["specimen.OV-AU.tsv"]
    with pytest.raises(InputError, match="no specimen table"):
        read(files)


def test_linkedomics_cptac_layout(read):
    types = pd.DataFrame([["data_type", "CON", "BIN", "CON"]], columns=CLINICAL.columns)
    files = {
        "HS_CPTAC_OV_cli.tsi": pd.concat([types, CLINICAL]),
        "HS_CPTAC_OV_rnaseq_log2_TUMOR.cct": VALUES.reset_index(),
        "HS_CPTAC_OV_rnaseq_log2_NORMAL.cct": (VALUES / 2).reset_index(),
    }
    dataset = read(files)
    assert_values(dataset)
    assert_outcome(dataset)
    assert dataset.unread_files == {"HS_CPTAC_OV_rnaseq_log2_NORMAL.cct": "normal tissue"}


def test_any_clinical_table_may_be_transposed(read):
    transposed = CLINICAL.set_index("patient_id").T.to_csv()
    assert_outcome(read({"clinical.csv": transposed, "expression.tsv": PLAIN["expression.tsv"]}))


def test_biotab_follow_up_table_has_later_records(read):
    follow_up = portal.format_rows(
        ["bcr_patient_barcode", "bcr_followup_barcode", "vital_status", "last_contact_days_to", "death_days_to"],
        ["bcr_patient_barcode", "bcr_followup_barcode", "vital_status", "days_to_last_followup", "days_to_death"],
        ["CDE_ID:"] * 5,
        [PATIENTS[1], f"{PATIENTS[1]}-F1", "Alive", 3100, "[Not Applicable]"],
        [PATIENTS[1], f"{PATIENTS[1]}-F2", "Dead", "[Not Available]", 3500],
    )
    prefix = "nationwidechildrens.org_clinical_"
    files = portal.write_biotab() | {f"{prefix}follow_up_v1.0_ov.txt": follow_up, f"{prefix}drug_ov.txt": follow_up}
    dataset = read(files)
    assert (dataset.cohort.outcome.time[1], dataset.cohort.outcome.event[1]) == (3500, True)
    assert list(dataset.unread_files) == [f"{prefix}drug_ov.txt"]


def test_long_clinical_table_with_sample_attributes_and_a_conflict(read):
    table = CLINICAL.astype(str).melt("patient_id", var_name="clinicalAttributeId")
    grades = pd.DataFrame({"patient_id": PATIENTS, "sampleId": SAMPLES, "clinicalAttributeId": "GRADE"})
    table = pd.concat([table, grades.assign(value=["G1", "G3"] * 6)], ignore_index=True)
    dataset = read(PLAIN | {"clinical.tsv": table})
    assert_outcome(dataset)
    assert dataset.cohort.covariates.to_dict("list") == {"age": AGES.tolist(), "GRADE": [1, 3] * 6}
    with pytest.raises(InputError, match=r"line 50, .*conflicting values for 'age'"):
        read(PLAIN | {"clinical.tsv": pd.concat([table, table[:1].assign(value="99")])})


def test_cbioportal_files_for_one_block_have_an_order(read):
    names = ["methylation_hm27", "methylation_hm450", "methylation_hm27_hm450_merged", "mrna_seq_read_counts"]
    names += ["mrna_seq_rpkm_zscores_ref_all_samples", "mrna_affymetrix_microarray", "mrna_agilent_microarray"]
    files = {"data_clinical_patient.txt": CLINICAL} | {f"data_{name}.txt": VALUES.reset_index() for name in names}
    assert read(files).account.files == {
        "expression": "data_mrna_seq_read_counts.txt",
        "methylation": "data_methylation_hm27_hm450_merged.txt",
    }
    del files["data_mrna_seq_read_counts.txt"]
    assert read(files).account.files["expression"] == "data_mrna_affymetrix_microarray.txt"


MAF_HEADER = ["Hugo_Symbol", "Variant_Classification", "Tumor_Sample_Barcode", "Mutation_Status"]
MAF = portal.format_rows(
    MAF_HEADER,
    ["TP53", "Missense_Mutation", SAMPLES[0], "Somatic"],
    ["TP53", "Nonsense_Mutation", SAMPLES[0], ""],
    ["KRAS", "Silent", SAMPLES[1], "Somatic"],
    ["BRCA1", "Frame_Shift_Del", SAMPLES[1], "Germline"],
    ["EGFR", "In_Frame_Del", SAMPLES[2], "Somatic"],
)


@pytest.mark.parametrize(
    ("files", "fourth_row"),
    [
        ({}, [np.nan, np.nan]),
        ({"data_mutations.txt": f"#sequenced_samples: {SAMPLES[0]} {SAMPLES[3]}\n{MAF}"}, [0, 0]),
        ({"case_lists/cases_sequenced.txt": f"stable_id: a\ncase_list_ids: {SAMPLES[0][:15]}\t{SAMPLES[3]}\n"}, [0, 0]),
        (
            {
                "data_gene_panel_matrix.txt": f"SAMPLE_ID\tmutations\n{SAMPLES[3]}\tSMALL\n{SAMPLES[4]}\tNA\n",
                "data_gene_panel_small.txt": "stable_id: SMALL\ngene_list: TP53\tKRAS\n",
            },
            [np.nan, 0],
        ),
    ],
)
def test_maf_distinguishes_unmutated_from_unsequenced(read, files, fourth_row):
    block = read(PLAIN | {"data_mutations.txt": MAF} | files, missing_blocks="keep").cohort.blocks["mutation"]
    assert list(block.features) == ["EGFR", "TP53"]
    np.testing.assert_array_equal(block.values[:5], [[0, 1], [0, 0], [1, 0], fourth_row, [np.nan, np.nan]])


def test_a_new_patients_maf_has_zeros_for_the_models_other_genes(save):
    block = load_new_patients(save({"new.maf": MAF}), features={"mutation": ["BRAF", "TP53"]}).cohort.blocks["mutation"]
    assert dict(zip(block.features, block.values[0], strict=True)) == {"BRAF": 0, "EGFR": 0, "TP53": 1}


def test_mafs_of_the_same_samples_need_a_choice_and_an_empty_one_is_skipped(read):
    with pytest.raises(InputError, match=r"dataset\.files\.mutation="):
        read(PLAIN | {"muse.maf": MAF, "mutect.maf": MAF})
    dataset = read(PLAIN | {"data_mutations.txt": portal.format_rows(MAF_HEADER)})
    assert dataset.unread_files == {"data_mutations.txt": "it has no variants"}


def test_gdc_cart_with_pooled_samples_copy_number_and_mafs(read):
    def format_copies(first):
        header = ["gene_id", "gene_name", "chromosome", "copy_number", "min_copy_number"]
        return portal.format_rows(header, *([f"ENSG{n}.1", "A", "chr1", 2 if n else first, 0] for n in range(7)))

    def format_counts(first):
        return portal.format_rows(["gene_id", "tpm_unstranded"], ["ENSG1.1", first], ["ENSG2.1", 500])

    star, copies = "rna_seq.augmented_star_gene_counts.tsv", "wgs.ASCAT.gene_level.copy_number_variation.tsv"
    maf, tumour, normal = "wxs.aliquot_ensemble_masked.maf", "Primary Tumor", "Blood Derived Normal"
    entries = [
        (f"a.{star}", "C-1, C-1", "C-1-04, C-1-03", f"{tumour}, {tumour}", format_counts(1023)),
        (f"b.{star}", "C-1, C-1", "C-1-01, C-1-02", f"{normal}, {normal}", format_counts(7)),
        (f"c.{star}", "C-2", "C-2-01", tumour, format_counts(3)),
        (f"d.{star}", "C-2, C-1", "C-2-00, C-1-00", f"{tumour}, {tumour}", format_counts(15)),
        (f"e.{copies}", "C-1, C-1", "C-1-01, C-1-03", f"{tumour}, {normal}", format_copies(4)),
        (f"f.{copies}", "C-2, C-2", "C-2-31, C-2-01", f"{normal}, {tumour}", format_copies(1)),
        (f"g.{maf}", "C-1, C-1", "C-1-01, C-1-03", f"{tumour}, {normal}", MAF),
        (f"h.{maf}", "C-2, C-2", "C-2-31, C-2-01", f"{normal}, {tumour}", portal.format_rows(MAF_HEADER)),
    ]
    sheet = portal.format_rows(["File Name", "Case ID", "Sample ID", "Sample Type"], *(row[:4] for row in entries))
    files = {f"{row[0][0]}/{row[0]}": row[4] for row in entries} | {
        "gdc_sample_sheet.tsv": sheet,
        "clinical.tsv": "case_submitter_id|OS|OS.time\nC-1|1|400\nC-2|0|900\n",
        "follow_up.tsv": "case_submitter_id|project_id|days_to_follow_up\n",
    }
    dataset = read(files)
    first_columns = {name: block.values[:, 0].tolist() for name, block in dataset.cohort.blocks.items()}
    assert first_columns == {"expression": [10, 2], "cnv": [1, -1], "mutation": [1, 0]}
    assert list(dataset.unread_files) == [f"d.{star}", "follow_up.tsv"]
