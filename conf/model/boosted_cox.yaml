defaults: [ridge_cox, _self_]

name: boosted_cox
description: Gradient-boosted trees on the covariates and leading components, starting from the clinical score.
pipeline: [covariates, variable, ranks, components, clinical, trees]

components:
  components: 6 # a saved model holds these axes, and more would show who was in training
clinical:
  step: cox/ridge
  output: clinical_score
  omics: false
  curves: false
trees:
  step: cox/trees
  offset: clinical_score
  members: 5
  rounds: 300 # at most: the members' held-out loss ends it
  patience: 20
  learning_rate: {default: 0.08, low: 0.03, high: 0.3, log: true}
  depth: {default: 2, low: 1, high: 4}
  leaf_events: {default: 8.0, low: 2.0, high: 20.0, log: true}
  feature_share: {default: 0.3, low: 0.1, high: 1.0}
  random_splits: {default: true, choices: [true, false]}
  ramp: {default: 1.0, low: 0.25, high: 3.0, log: true}
