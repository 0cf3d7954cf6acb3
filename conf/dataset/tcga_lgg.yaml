source: tcga
cohort: LGG
