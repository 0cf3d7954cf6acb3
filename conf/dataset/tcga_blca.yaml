source: tcga
cohort: BLCA
