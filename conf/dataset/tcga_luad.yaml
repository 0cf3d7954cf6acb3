source: tcga
cohort: LUAD
