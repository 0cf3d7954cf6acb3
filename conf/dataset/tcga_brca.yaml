source: tcga
cohort: BRCA
hub: gdc
