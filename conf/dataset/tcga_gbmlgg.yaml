source: tcga
cohort: GBMLGG
