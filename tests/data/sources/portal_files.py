"""One reference cohort, written in the layout of each data source."""

import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

_rng = np.random.default_rng(0)
PATIENTS = [f"TCGA-AA-{number:04}" for number in range(12)]
SAMPLES = [f"{patient}-01A" for patient in PATIENTS]
ACCESSIONS = [f"GSM{100 + number}" for number in range(12)]
GENES = ["BRAF", "EGFR", "KRAS", "MYC", "PTEN", "TP53"]
EVENTS = np.array([1, 0, 1] * 4)
DAYS = _rng.integers(200, 3000, 12)
AGES = _rng.integers(30, 80, 12)
STATUS = np.where(EVENTS, "Dead", "Alive")
VALUES = pd.DataFrame(_rng.uniform(1, 12, (6, 12)).round(2), pd.Index(GENES, name="gene"), SAMPLES)
CLINICAL = pd.DataFrame({"patient_id": PATIENTS, "age": AGES, "OS": EVENTS, "OS.time": DAYS})
PLAIN = {"clinical.tsv": CLINICAL, "expression.tsv": VALUES.reset_index()}


def format_rows(*rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def format_frame(frame, **options):
    return frame.to_csv(**{"sep": "\t", "index": False} | options)


def write_biotab():
    rows = zip(PATIENTS, STATUS, np.where(EVENTS, 100, DAYS), np.where(EVENTS, DAYS, -1), AGES, strict=True)
    table = format_rows(
        ["bcr_patient_barcode", "vital_status", "last_contact_days_to", "death_days_to", "age_at_diagnosis"],
        ["bcr_patient_barcode", "vital_status", "days_to_last_followup", "days_to_death", "age"],
        [f"CDE_ID:{number}" for number in range(5)],
        *rows,
    )
    return {
        "nationwidechildrens.org_clinical_patient_ov.txt": table.replace("\t-1\t", "\t[Not Applicable]\t"),
        "expression.tsv": PLAIN["expression.tsv"],
    }


def write_cbioportal():
    clinical = CLINICAL.set_axis(["PATIENT_ID", "AGE", "OS_STATUS", "OS_DAYS"], axis=1)
    return {
        "data_clinical_patient.txt": "#a\tb\tc\td\n#1\t1\t1\t1\n" + format_frame(clinical),
        "data_mrna_agilent_microarray.txt": VALUES.rename_axis("Hugo_Symbol").reset_index(),
        "data_mrna_agilent_microarray_zscores_ref_all_samples.txt": (VALUES - 6).reset_index(),
    }


def write_cgga():
    clinical = {"CGGA_ID": PATIENTS, "Age": AGES, "OS": DAYS, "Censor (alive=0; dead=1)": EVENTS}
    return {
        "CGGA.mRNA_array_301_clinical.20200506.txt": pd.DataFrame(clinical),
        "CGGA.mRNA_array_301_gene_level.20200506.txt": VALUES.rename_axis("Gene_Name").reset_index(),
    }


def write_gct():
    text = format_rows(
        ["#1.3"],
        [6, 12, 2, 3],
        ["id", "entrez", "is_landmark", *SAMPLES],
        *([name, "na", "na", *CLINICAL[name]] for name in ("age", "OS", "OS.time")),
        *([gene, 670 + index, 1, *VALUES.loc[gene]] for index, gene in enumerate(GENES)),
    )
    return {"expression.gct": text}


def write_gdc():
    cases = {"project.project_id": "TCGA-OV", "cases.submitter_id": PATIENTS}
    clinical = cases | {
        "demographic.age_at_index": AGES,
        "demographic.vital_status": STATUS,
        "demographic.days_to_death": np.where(EVENTS, DAYS.astype(str), "'--"),
        "diagnoses.days_to_last_follow_up": "'--",
    }
    visits = [
        pd.DataFrame(cases | {"follow_ups.submitter_id": f"visit{index}", "follow_ups.days_to_follow_up": days})
        for index, days in enumerate([DAYS - 150, DAYS - 100 * EVENTS, "'--"])
    ]
    return {
        "clinical.tsv": pd.DataFrame(clinical),
        "follow_up.tsv": pd.concat(visits),
        "expression.tsv": PLAIN["expression.tsv"],
    }


def write_geo(has_values=True):
    """The first sample lists its characteristics in another order."""
    pairs = [[f"age: {a}", f"os_days: {d}", f"os_event: {e}"] for a, d, e in zip(AGES, DAYS, EVENTS, strict=True)]
    pairs[0].reverse()
    text = format_rows(
        ["!Series_title", '"Tumours, by array"'],
        [],
        ["!Sample_title", *(f'"Case {number:02}"' for number in range(12))],
        ["!Sample_geo_accession", *(f'"{accession}"' for accession in ACCESSIONS)],
        ["!Sample_status", *['"Public on Mar 02 2020"'] * 12],
        *(["!Sample_characteristics_ch1", *(f'"{pair}"' for pair in row)] for row in zip(*pairs, strict=True)),
        ["!series_matrix_table_begin"],
        ['"ID_REF"', *ACCESSIONS],
        *([f'"{gene}"', *VALUES.loc[gene]] for gene in GENES if has_values),
        ["!series_matrix_table_end"],
    )
    return {"GSE1_series_matrix.txt": text}


def serialize_anndata(values, observations, features, **options):
    import anndata

    with tempfile.TemporaryDirectory() as directory:
        anndata.AnnData(values, observations, features, **options).write_h5ad(path := Path(directory, "data.h5ad"))
        return path.read_bytes()


def write_h5ad():
    observations = CLINICAL.set_axis(SAMPLES)
    return {"study.h5ad": serialize_anndata(VALUES.T.to_numpy(), observations, pd.DataFrame(index=GENES))}


def write_icgc():
    """The first donor also has a normal specimen, and the last specimen a second analysis."""
    donors = [f"DO{number:02}" for number in range(12)]
    specimens = pd.DataFrame(
        {
            "icgc_specimen_id": [f"SP{number:02}" for number in range(13)],
            "icgc_donor_id": [donors[0], *donors],
            "specimen_type": ["Normal - tissue adjacent to primary", *["Primary tumour - solid tissue"] * 12],
        }
    )
    columns = np.column_stack([np.ones(6), VALUES]).T
    rows = [
        [donor, specimen, "A1", gene, value, "GRCh37"]
        for (specimen, donor, _), column in zip(specimens.to_numpy(), columns, strict=True)
        for gene, value in zip(GENES, column, strict=True)
    ]
    header = "icgc_donor_id icgc_specimen_id analysis_id gene_id normalized_expression_value assembly_version"
    donor_table = {
        "icgc_donor_id": donors,
        "donor_vital_status": np.where(EVENTS, "deceased", "alive"),
        "donor_age_at_diagnosis": AGES,
        "donor_survival_time": np.where(EVENTS, DAYS.astype(str), ""),
        "donor_interval_of_last_followup": DAYS - 100 * EVENTS,
    }
    return {
        "donor.OV-AU.tsv": pd.DataFrame(donor_table),
        "specimen.OV-AU.tsv": specimens,
        "exp_array.OV-AU.tsv": format_rows(header.split(), [donors[-1], "SP12", "A2", "MYC", 9.9, "GRCh37"], *rows),
    }


def write_linkedomics():
    patients = [patient.replace("-", ".") for patient in PATIENTS]
    clinical = format_rows(
        ["attrib_name", *patients],
        ["years_to_birth", *AGES],
        ["overall_survival", *DAYS],
        ["status", *EVENTS],
        ["overallsurvival", *(f'"{days},{event}"' for days, event in zip(DAYS, EVENTS, strict=True))],
    )
    expression = VALUES.set_axis(patients, axis=1).rename_axis("attrib_name").reset_index()
    return {
        "Human__TCGA_OV__MS__Clinical__Clinical__01_28_2016__BI__Clinical__Firehose.tsi": clinical,
        "Human__TCGA_OV__UNC__RNAseq__GA_RNA__01_28_2016__BI__Gene__Firehose_RSEM_log2.cct": expression,
    }


def write_long_clinical():
    table = CLINICAL.astype(str).melt("patient_id", var_name="variable")
    return {"patients.tsv": table, "expression.tsv": PLAIN["expression.tsv"]}


def write_maf():
    rows = ([GENES[index % 6], "Missense_Mutation", f"{sample}-11D"] for index, sample in enumerate(SAMPLES))
    header = ["Hugo_Symbol", "Variant_Classification", "Tumor_Sample_Barcode"]
    return PLAIN | {"variants.maf": "#version 2.4\n" + format_rows(header, *rows)}


def write_xena():
    return {"OV_clinicalMatrix": CLINICAL, "HiSeqV2": PLAIN["expression.tsv"]}


def serialize_workbook(text):
    pd.DataFrame([line.split("\t") for line in text.splitlines()]).to_excel(
        buffer := io.BytesIO(), header=False, index=False
    )
    return buffer.getvalue()


WRITERS = {
    "biotab": write_biotab,
    "cbioportal": write_cbioportal,
    "cgga": write_cgga,
    "gct": write_gct,
    "gdc": write_gdc,
    "geo": write_geo,
    "h5ad": write_h5ad,
    "icgc": write_icgc,
    "linkedomics": write_linkedomics,
    "long_clinical": write_long_clinical,
    "maf": write_maf,
    "xena": write_xena,
}
"""By the name of the source's module. Each returns the files by name."""
