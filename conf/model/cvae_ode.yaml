defaults: [survode, _self_]

name: cvae_ode
description: SurvODE without the Cox model, so of the patients who died, at their real times.
pipeline: [genes, generator]
