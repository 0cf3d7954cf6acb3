source: tcga
cohort: HNSC
