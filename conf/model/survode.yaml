defaults: [cvae_cox, _self_]

name: survode
description: SurvODE as published, with Cox pseudo times and a neural ODE in a variational autoencoder.

generator:
  time: ode
  ode_units: {default: 32, low: 8, high: 64, log: true}
  kl_weight: {default: 0.02, low: 0.001, high: 0.2, log: true}
  kl_weight_t: {default: 0.02, low: 0.001, high: 0.2, log: true}
  solver: rk4 # or dopri5
  tolerance: 0.001
