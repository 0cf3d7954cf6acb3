defaults: [saesurv, _self_]

name: ae_gene
description: The paper's AE-gene, an autoencoder and a risk net on expression alone.
pipeline: [keep, impute, distinct, filter, scale, encoder, risk]

keep:
  step: preprocess/keep_blocks
  kinds: [expression]
encoder:
  each_block: [expression]

risk: # there are no covariates
  clinical_score: null
  direct_path: false
  standardise_covariates: false
  covariate_p_value: 1.0
