defaults: [cvae, _self_]

name: cvae_cox
description: SurvODE without the ODE. A CVAE of all patients, at pseudo times from a Cox model.
pipeline: [genes, cox, generator]

cox:
  step: survode/pseudo_times
  penalty: {default: 0.1, choices: [0.03, 0.06, 0.1, 0.2]} # few values, so that trials share their Cox fits
