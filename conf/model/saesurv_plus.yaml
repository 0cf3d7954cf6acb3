defaults: [ridge_cox, _self_]

name: saesurv_plus
description: SAEsurv-net for few patients, with autoencoders on components and risk nets on the clinical score.
pipeline: [covariates, variable, ranks, components, encoder, fusion, clinical, risk]

components:
  components: 128
  flatten: 0.25

encoder:
  each_block: [expression, cnv, other]
  <<: &autoencoder
    step: saesurv/autoencoder
    units: {default: 96, low: 16, high: 192, log: true}
    activation: {default: tanh, choices: [tanh, softsign, selu]}
    dropout: {default: 0.1, low: 0.0, high: 0.4}
    optimiser: adam
    learning_rate: {default: 0.003, low: 0.0005, high: 0.01, log: true}
    epochs: {default: 30, low: 10, high: 80}
    batch_size: 64

fusion: *autoencoder

clinical:
  step: cox/ridge
  output: clinical_score
  omics: false
  curves: true
risk:
  step: saesurv/correction_net
  offset: clinical_score
  members: 10
  units_1: {default: 32, low: 8, high: 64, log: true}
  dropout_1: {default: 0.1, low: 0.0, high: 0.5}
  activation: {default: tanh, choices: [tanh, softsign, relu, selu]}
  optimiser: adam
  learning_rate: {default: 0.01, low: 0.002, high: 0.03, log: true}
  l2: {default: 0.005, low: 0.0001, high: 0.1, log: true}
  epochs: 100
  batch_size: 1024
  patience: 10
