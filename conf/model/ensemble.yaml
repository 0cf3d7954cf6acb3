name: ensemble
task: risk
description: A blend of ridge Cox, a forest and short signatures. It tunes itself and takes patients who lack a block.
pipeline: [covariates, clinical, signatures, variable, ranks, components, forest, ridge, blend]

covariates:
  step: preprocess/encode_covariates
clinical:
  step: cox/ridge
  output: clinical_score
  omics: false
  curves: true
signatures:
  step: cox/signatures
  offset: clinical_score
  output: signature_score
  features: 100
  least_z: 3.5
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
  flatten: 0.35
  variance: {expression: 0.8, cnv: 0.05, other: 0.4}
ridge:
  step: cox/ridge
  output: ridge_score
  curves: true
  penalty: {default: 1.0, choices: [1.0, 0.25, 4.0]} # few values, so that trials share their fits
  penalty_spread: 1.0
forest:
  step: cox/trees
  offset: clinical_score
  output: forest_score
  members: 5
  leading: {expression: 6, cnv: 6, other: 6} # a saved model holds these axes, and more would show who was in training
  rounds: 1
  trees_per_round: 30
  learning_rate: 1.0
  depth: 6
  leaf_events: 3.0
  feature_share: 0.33
  random_splits: true
  ramp: 2.0
blend:
  step: cox/blend
  shares:
    default: &shares {ridge_score: 0.65, forest_score: 0.2, signature_score: 0.15}
    choices:
      - *shares
      - {ridge_score: 0.9, forest_score: 0.05, signature_score: 0.05}
      - {ridge_score: 0.4, forest_score: 0.5, signature_score: 0.1}
      - {ridge_score: 0.4, forest_score: 0.1, signature_score: 0.5}
  deviation: {default: 0.15, choices: [0.15, 0.4]}
