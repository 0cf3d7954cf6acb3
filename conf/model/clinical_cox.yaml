name: clinical_cox
task: risk
description: A Cox model on the covariates alone, the yardstick for every risk model.
needs_covariates: true
pipeline: [covariates, keep, cox]

covariates:
  step: preprocess/encode_covariates
keep:
  step: preprocess/keep_blocks
  kinds: [clinical]
cox:
  step: cox/clinical
  penalty: 0.01
