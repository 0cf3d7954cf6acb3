source: tcga
cohort: GBM
hub: gdc
