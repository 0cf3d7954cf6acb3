defaults: [resample, _self_]

name: vae
description: A variational autoencoder of the patients who died. It ignores time.

generator:
  step: survode/latent_generator
  time: ignored
  latent: {default: 4, low: 2, high: 16, log: true}
  units: {default: 32, low: 16, high: 128, log: true}
  kl_weight: {default: 0.04, low: 0.001, high: 0.2, log: true}
  optimiser: adam
  learning_rate: {default: 0.001, low: 0.0003, high: 0.01, log: true}
  epochs: {default: 5000, low: 300, high: 5000, log: true}
