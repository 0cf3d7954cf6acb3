name: saesurv
task: risk
description: SAEsurv-net as published, with a log-rank filter, stacked autoencoders and a Cox risk net.
pipeline: [covariates, impute, distinct, filter, scale, encoder, fusion, clinical, risk]

covariates:
  step: preprocess/encode_covariates
impute:
  step: preprocess/impute
distinct:
  step: preprocess/drop_redundant
filter:
  step: preprocess/log_rank_filter
  p_value: 0.05
  z_cut: 1.0
  log_ratio_cut: 0.3 # continuous copy number beyond this is a loss or a gain
  covariates: false # risk.covariate_p_value filters them
scale: # after the filter, which cuts by z-scores of its own: the result is the same for a tenth of the work
  step: preprocess/standardise
  kinds: [expression, other]
  limit: 10.0

encoder:
  each_block: [expression, cnv, other]
  <<: &autoencoder
    step: saesurv/autoencoder
    units: {default: 100, low: 10, high: 600, log: true}
    hidden_layers: {default: 1, choices: [1, 3]}
    hidden_units: {default: 150, low: 10, high: 290, when: {hidden_layers: [3]}}
    activation: &activation {default: tanh, choices: [softsign, relu, tanh, sigmoid, selu]}
    dropout: {default: 0.1, low: 0.0, high: 0.5}
    optimiser: &optimiser {default: adam, choices: [sgd, rmsprop, adagrad, adadelta, adam, adamax, nadam]}
    learning_rate: &learning_rate {default: 0.001, low: 0.0001, high: 0.1, log: true}
    l1: &penalty {default: 0.0, choices: [0.0, 0.00001, 0.0001, 0.001, 0.01]}
    l2: *penalty
    epochs: &epochs {default: 50, low: 10, high: 100}
    batch_size: {default: 64, low: 30, high: 128}

fusion: *autoencoder

clinical: # for risk.direct_path
  step: cox/ridge
  output: clinical_score
  omics: false
  curves: false

risk:
  step: saesurv/risk_net
  clinical_score: clinical_score
  direct_path: {default: false, choices: [false, true]}
  network_weight: {default: 0.3, low: 0.05, high: 1.0, log: true, when: {direct_path: [true]}}
  standardise_covariates: {default: false, choices: [false, true]}
  covariate_p_value: {default: 0.05, choices: [0.05, 1.0]}
  dropout_position: before
  hidden_layers: {default: 2, choices: [0, 1, 2]}
  units_1: {default: 60, low: 10, high: 450, log: true, when: {hidden_layers: [1, 2]}}
  dropout_1: {default: 0.3, low: 0.0, high: 0.5, when: {hidden_layers: [1, 2]}}
  units_2: {default: 60, low: 10, high: 450, log: true, when: {hidden_layers: [2]}}
  dropout_2: {default: 0.3, low: 0.0, high: 0.5, when: {hidden_layers: [2]}}
  activation: *activation
  optimiser: *optimiser
  learning_rate: *learning_rate
  l1: *penalty
  l2: *penalty
  epochs: *epochs
  batch_size: {default: 64, low: 30, high: 500, log: true}
  patience: 5
  stopping_share: {default: 0.15, choices: [0.15, 0.0]}
