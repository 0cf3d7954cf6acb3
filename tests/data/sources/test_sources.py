"""Small files in the portals' layouts, and real downloads where they are available."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError
from survsweep.data.clinical.sample_index import get_patient_keys
from survsweep.data.formats.tables import read_table
from survsweep.data.load import load_dataset, load_new_patients


def compress_text(text):
    return gzip.compress(text.replace("|", "\t").encode())


def format_cbioportal_table(header, *rows):
    width = header.count("|") + 1
    metadata = ["#" + "|".join([word] * width) for word in ("A name", "What it is, in words", "STRING", "1")]
    return "\n".join([*metadata, header, *rows])


def get_counts(dataset):
    return dataset.account.patients, dataset.account.events, dataset.account.blocks


def test_a_cbioportal_study(read):
    a, b, c = (f"TCGA-AA-000{n}" for n in (1, 2, 3))
    dataset = read(
        {
            "meta_study.txt": "type_of_cancer: ccrcc\nname: Kidney (TCGA, PanCancer)\n",
            "data_clinical_patient.txt": format_cbioportal_table(
                "PATIENT_ID|AGE|SEX|PATH_T_STAGE|OS_STATUS|OS_MONTHS",
                *(f"{a}|69|Male|T1|1:DECEASED|12", f"{b}|50|Female|T2|0:LIVING|2", f"{c}|44|Male|T1|1:DECEASED|3"),
            ),
            "data_clinical_sample.txt": format_cbioportal_table(
                "PATIENT_ID|SAMPLE_ID|GRADE", f"{a}|{a}-01|G2", f"{b}|{b}-01|GX"
            ),
            "data_rppa_zscores.txt": f"Composite.Element.REF|{b}-01|{a}-01\nYWHAE 14-3-3|-0.5|0.5\n",
            "data_mrna_seq_v2_rsem.txt": f"Hugo_Symbol|Entrez_Gene_Id|{a}-01|{b}-01\nTP53|7157|1023|3\n|10431|0|1\n",
            "data_mrna_seq_v2_rsem_zscores_ref_all_samples.txt": f"Hugo_Symbol|{a}-01\nTP53|0.1\n",
            "data_mutations.txt": "Hugo_Symbol|Variant_Classification|Tumor_Sample_Barcode\n"
            f"TP53|Silent|{a}-01\nVHL|Splice_Site|{b}-01\n",
        }
    )
    assert get_counts(dataset) == (2, 1, {"expression": 2, "mutation": 1, "rppa": 1})
    assert dataset.cohort.outcome.time.tolist() == [365.25, 60.875]
    assert list(dataset.cohort.blocks["expression"].features) == ["TP53", "10431"]
    assert dataset.cohort.blocks["expression"].values.tolist() == [[10, 0], [2, 1]]
    assert dataset.account.clinical == ["AGE", "SEX", "GRADE"]


def test_a_study_that_is_not_tcga_with_long_copy_number(read):
    samples = ["P-1|P-1-T02|Primary", "P-1|P-1-T01|Metastasis", "P-2|P-2-T01|Primary", "P-2|P-2-T03|Primary"]
    calls = [f"{gene}|1|{row.split('|')[1]}|{n - 2}|" for n, row in enumerate(samples) for gene in ("TAP1", "MYC")]
    files = {
        "data_clinical_patient.txt": format_cbioportal_table(
            "PATIENT_ID|PFS_MONTHS|PFS_STATUS", "P-1|27.2|0:Not Progressed", "P-2|14.5|1:Progressed"
        ),
        "data_clinical_sample.txt": format_cbioportal_table("PATIENT_ID|SAMPLE_ID|SAMPLE_TYPE", *samples),
        "data_cna_discrete.txt": "\n".join(["Hugo_Symbol|Entrez_Gene_Id|Sample_Id|Value|cbp_driver", *calls]),
    }
    dataset = read(files, endpoint="PFS")
    assert get_counts(dataset) == (2, 1, {"cnv": 2})
    assert list(dataset.cohort.samples) == ["P-1-T02", "P-2-T01"]
    assert dataset.cohort.blocks["cnv"].values.tolist() == [[-2, -2], [0, 0]]


def test_xenas_tcga_hub(read):
    rows = ["0001-01|1|400|1|days|0001", "0001-11|1|400|1|days|0001", "0002-01|0|9|0|days|0002", "0003-01||||days|3"]
    clinical = "sampleID|_EVENT|OS.time|OS|OS.unit|patient_id\n" + "".join(f"TCGA-AA-{row}\n" for row in rows)
    mirna = "sample|" + "|".join(f"TCGA-AA-{row[:7]}" for row in rows) + "\nMIMAT1|1.5|9|NA|1\nMIMAT2|NA|9|2|1\n"
    dataset = read({"KIRC_clinicalMatrix.gz": compress_text(clinical), "miRNA_HiSeq_gene.gz": compress_text(mirna)})
    assert get_counts(dataset) == (2, 1, {"mirna": 2})
    assert dataset.account.dropped == {"mirna samples that are not primary tumours": 1, "missing outcome": 1}


def test_xenas_oldest_gdc_layout(read):
    rows = ["0001-01A|0|x|-31|0|-31", "0002-01A|1|x|5|1|5", "0002-11A|1|x|5|1|5", "0003-01A|0|x|1|0|1"]
    survival = "sample|_EVENT|_PATIENT|_TIME_TO_EVENT|_OS_IND|_OS\n" + "".join(f"TCGA-AA-{row}\n" for row in rows)
    phenotype = "submitter_id.samples|tumor_stage.diagnoses\nTCGA-AA-0002-01A|stage iia\nTCGA-AA-0003-01A|not reported"
    dataset = read(
        {
            "TCGA-BRCA.survival.tsv.gz": compress_text(survival),
            "TCGA-BRCA.GDC_phenotype.tsv.gz": compress_text(phenotype),
        }
    )
    assert (get_counts(dataset), dataset.account.dropped) == ((2, 1, {}), {"negative time": 1})
    assert dataset.cohort.outcome.time.tolist() == [5, 1]


def test_xenas_new_gdc_layout_after_editing(read):
    survival = "sampleID| OS.time|OS\nTCGA-AA-0001-11A|1|1\nTCGA-AA-0001-01A|1|1\nTCGA-AA-0002-11A|6|1\n"
    clinical = "sampleID,age_at_index.demographic,site\n,,\nTCGA-AA-0001-01A,65,\"['Colon', 'Rectum']\"\n"
    dataset = read({"TCGA-COAD.survival.tsv": survival, "TCGA-COAD.clinical.csv": clinical})
    assert (get_counts(dataset), dataset.account.dropped) == ((1, 1, {}), {"no primary tumour": 1})
    assert dataset.cohort.covariates.to_numpy().tolist() == [[65]]


STAR = "# gene-model: GENCODE v36\ngene_id|gene_name|unstranded|tpm_unstranded\nN_unmapped||99|\nENSG03.15|A|5|{}\n"
STAR += "".join(f"ENSG1{number}.1|B|5|50\n" for number in range(5))
HTSEQ = "ENSG03.13|{}\nENSGR02.1|0\n__no_feature|1702691\n" + "".join(f"ENSG1{number}.1|50\n" for number in range(5))


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("rna_seq.augmented_star_gene_counts.tsv", STAR.format),
        ("htseq.counts.gz", lambda n: compress_text(HTSEQ.format(n))),
    ],
)
def test_gdc_count_files(read, suffix, content):
    samples = {"a": "0001-01A", "b": "0001-11A", "c": "0002-01A"}
    sheet = "".join(f"{f}|{f}.{suffix}|TCGA-AA-{s[:4]}|TCGA-AA-{s}\n" for f, s in samples.items())
    cases = ["u1|TCGA-AA-0001|Dead|822|700|"] * 2 + ["u2|TCGA-AA-0002|Alive|'--|3387|"]
    header = "case_id|case_submitter_id|vital_status|days_to_death|days_to_last_follow_up|treatment_type"
    files = {f"{f}/{f}.{suffix}": content(n) for f, n in zip(samples, (1023, 7, 3), strict=True)} | {
        "gdc_sample_sheet.2024.tsv": "File ID|File Name|Case ID|Sample ID\n" + sheet,
        "clinical.tsv": "\n".join([header, *(f"{case}kind {n}" for n, case in enumerate(cases))]),
    }
    cohort = read(files).cohort
    assert list(cohort.blocks["expression"].features) == ["ENSG03", *(f"ENSG1{number}" for number in range(5))]
    expected = np.log2(1 + np.array([1023, 3]) / (64 if "htseq" in suffix else 1))
    np.testing.assert_allclose(cohort.blocks["expression"].values[:, 0], expected, atol=1e-5)
    assert (cohort.outcome.time.tolist(), cohort.outcome.event.tolist()) == ([822, 3387], [True, False])


def test_the_cdr_workbook(read):
    main = pd.DataFrame(
        {
            "bcr_patient_barcode": ["TCGA-AA-0001", "TCGA-AA-0002", "TCGA-AA-0003"],
            "type": ["OV", "OV", "ACC"],
            "ajcc_pathologic_tumor_stage": "[Not Applicable]",
            "clinical_stage": "Stage IIIC",
            "PFI": [1, "#N/A", 0],
            "PFI.time": [754, "#N/A", 20],
        }
    )
    with pd.ExcelWriter(buffer := io.BytesIO()) as book:
        main.to_excel(book, sheet_name="TCGA-CDR")
        pd.DataFrame({"Use": [None, "PFI"], "Note": ["We recommend", "it"]}).to_excel(book, sheet_name="TCGA-CDR_Notes")
    dataset = read({"TCGA-CDR-SupplementalTableS1.xlsx": buffer.getvalue()}, endpoint="PFI", where={"type": "OV"})
    assert (get_counts(dataset), dataset.account.clinical) == ((1, 1, {}), ["clinical_stage"])
    assert dataset.account.dropped == {"type is not OV": 1, "missing outcome": 1}


def test_one_merged_table(frames, save, read):
    genes = frames["expression"].set_index("gene").T.reset_index(drop=True)
    outcome = frames["survival"].rename(columns={"sample": "submitter_id"})
    clinical = frames["clinical"].drop(columns="sample")
    prefixed = outcome.join(genes.add_prefix("gene_")).assign(cnv_MYC=[-1, 0] * 6).join(clinical.add_prefix("cli_"))
    directory = save({"GBM.csv": prefixed, "unprefixed.csv": outcome.join(clinical).join(genes)})
    dataset = load_dataset(DatasetSpec(source="folder", path=str(directory / "GBM.csv")))
    assert get_counts(dataset) == (12, 8, {"expression": 5, "cnv": 1})
    assert dataset.account.clinical == ["cli_age", "cli_sex", "cli_stage"]
    np.testing.assert_array_equal(dataset.cohort.blocks["expression"].values, genes.astype(np.float32))
    unprefixed = load_dataset(DatasetSpec(source="folder", files={"expression": str(directory / "unprefixed.csv")}))
    assert unprefixed.account.data_hash == read(frames).account.data_hash


def test_features_named_gene_1_keep_their_block(frames, read):
    names = {"sample": frames["survival"]["sample"], "gene_1": 1, "gene_2": -1}
    blocks = read({"survival": frames["survival"], "cnv": pd.DataFrame(names)}).cohort.blocks
    assert {name: list(block.features) for name, block in blocks.items()} == {"cnv": ["gene_1", "gene_2"]}


def test_unrelated_files_are_never_omics(frames, read):
    ids = frames["survival"][["sample"]]
    unrelated = {"scored": ids.assign(risk=1.5), "labs": ids.assign(ldh=2.5), "splits": ids.assign(split_0="test")}
    dataset = read(frames | unrelated | {"notes.txt": "To do: ask metadata P03, and P04.\nDone"}, clinical=["ldh"])
    assert (dataset.account.blocks, dataset.account.clinical) == ({"expression": 5}, ["ldh"])


def test_two_files_for_a_block_need_a_choice(frames, read):
    files = frames | {"expression_old.csv": frames["expression"][:2]}
    with pytest.raises(InputError, match=r"several files.*dataset\.files\.expression="):
        read(files)
    assert read(files, files={"expression": "expression_old.csv"}).account.blocks == {"expression": 2}


@pytest.mark.parametrize(
    ("directory", "endpoint", "patients", "events"),
    [
        ("cbioportal_kirc_pancan", "OS", 455, 159),
        ("cbioportal_nsclc_pd1_msk_2018", "PFS", 240, 198),
        ("xena_tcga_hub", "OS", 238, 72),
        ("xena_gdc_2018", "OS", 1084 - 2, 152),
        ("xena_gdc_new_user_edited", "OS", 437, 95),
    ],
)
def test_real_portal_files(shared, directory, endpoint, patients, events):
    spec = DatasetSpec(source="folder", path=str(shared / "native" / directory), endpoint=endpoint)
    assert get_counts(load_dataset(spec))[:2] == (patients, events)


def test_a_real_cohort_agrees_with_pandas(shared):
    cohort = load_dataset(DatasetSpec(source="folder", path=str(shared / "cohorts/gbm"))).cohort
    assert set(get_patient_keys(read_table(shared / "splits/gbm.tsv")["sample"])) == set(
        get_patient_keys(cohort.samples)
    )
    for name, block in cohort.blocks.items():
        saved = pd.read_csv(shared / f"cohorts/gbm/{name}.tsv.gz", sep="\t", index_col=0)
        assert list(block.features) == list(saved.index)
        np.testing.assert_array_equal(block.values, saved[cohort.samples].T.astype(np.float32))


@pytest.mark.parametrize(
    ("name", "convert", "block"),
    [
        ("mutation_and_mRNA.csv", lambda values: values, "expression"),
        ("RNA_mutation.csv", lambda values: (values > 9).astype(int), "mutation"),
        ("cnv_expression.csv", lambda values: values // 3 - 2, "cnv"),
        ("cnv_expression.csv", lambda values: values, "expression"),
        ("protein_expression.csv", lambda values: values, "protein"),
    ],
)
def test_values_decide_the_block_of_an_ambiguous_file_name(frames, read, name, convert, block):
    matrix = convert(frames["expression"].set_index("gene")).reset_index()
    assert read({"survival": frames["survival"], name: matrix}).account.blocks == {block: 5}


def test_a_merged_tables_clinical_and_mutation_columns_are_not_expression(frames, save, read):
    rng = np.random.default_rng(0)
    genes = pd.DataFrame(rng.normal(size=(12, 24)).round(3), columns=[f"abc{n}" for n in range(22)] + ["pgr", "bmi1"])
    before = {"er": [0, 1] * 6, "tumor_size": rng.uniform(1, 9, 12), "prognostic_index": rng.uniform(1, 6, 12)}
    after = {"tp53_mut": ["0", "R175H", None] * 4, "kras_mut": 0, "ki67": rng.integers(0, 90, 12), "rfs_yr": 1.5}
    table = frames["survival"].assign(**before).join(genes).assign(**after)
    blocks = read({"cohort_rna.csv": table}).cohort.blocks
    assert list(blocks["expression"].features) == list(genes)
    np.testing.assert_array_equal(blocks["mutation"].values[:3], [[0, 0], [1, 0], [np.nan, 0]])
    edited = table.to_csv(index=False) + "Total" + ",9" * (table.shape[1] - 1) + "\n"
    assert read({"cohort_rna.csv": edited.replace("\n", ",\n")}).account.blocks == {"expression": 24, "mutation": 2}
    features = {name: block.features for name, block in blocks.items()}
    new = load_new_patients(save({"cohort_rna.csv": table.drop(columns=["OS", "OS.time"])}), features=features)
    for name, block in blocks.items():
        np.testing.assert_array_equal(new.cohort.blocks[name].values, block.values)


def test_every_unread_file_is_listed_with_its_reason(frames, save, tmp_path):
    others = {"P03 scan.pdf": "x", "slides/a.svs": "x", "splits": frames["survival"], "cnv": frames["expression"]}
    directory = save(frames | others | {"fruit": "name,colour\nlime,green\n"})
    spec = DatasetSpec(source="folder", path=str(directory), blocks=["expression"])
    for _ in range(2):  # The second load is from the cache.
        dataset = load_dataset(spec, tmp_path / "cache")
        assert dataset.unread_files == {
            "P03 scan.pdf": "its name is not that of a supported table",
            "cnv.csv": "dataset.blocks does not list its block",
            "fruit.csv": "it lists none of the patients",
            "slides": "a subdirectory",
            "splits.csv": "its name indicates splits, predictions or segments",
        }
        assert "P03" not in dataset.account.model_dump_json()
