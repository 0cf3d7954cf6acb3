source: tcga
cohort: KIRC
