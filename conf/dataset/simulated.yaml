# A simulated multi-omics cohort with known truth. It needs no files.
source: simulated
