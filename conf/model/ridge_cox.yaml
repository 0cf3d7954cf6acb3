name: ridge_cox
task: risk
description: Ridge Cox on the covariates and every block, with each block's penalty set from the training patients.
pipeline: [covariates, variable, ranks, components, ridge]

covariates:
  step: preprocess/encode_covariates
variable:
  step: preprocess/keep_most_variable
  features: 5000
ranks:
  step: preprocess/rank_normal
  kinds: [expression, other]
components:
  step: preprocess/principal_components
  components: 400
  fewer: {cnv: 64, other: 256}
  flatten: 0.0
  variance: {expression: 0.6, cnv: 0.06, other: 0.3}
ridge:
  step: cox/ridge
  curves: {default: false, choices: [false, true]}
  penalty: {default: 1.0, low: 0.1, high: 10.0, log: true}
  penalty_spread: 1.0
