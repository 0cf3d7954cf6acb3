source: tcga
cohort: OV
hub: gdc
