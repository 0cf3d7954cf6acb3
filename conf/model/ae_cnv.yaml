defaults: [saesurv, _self_]

name: ae_cnv
description: The paper's AE-cnv, an autoencoder and a risk net on copy number alone.
pipeline: [keep, impute, distinct, filter, scale, encoder, risk]

keep:
  step: preprocess/keep_blocks
  kinds: [cnv]
encoder:
  each_block: [cnv]

risk: # there are no covariates
  clinical_score: null
  direct_path: false
  standardise_covariates: false
  covariate_p_value: 1.0
