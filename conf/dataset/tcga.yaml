# Any TCGA cohort from UCSC Xena: dataset=tcga dataset.cohort=LUSC
source: tcga
cohort: null
