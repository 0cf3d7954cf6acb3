task: risk
pipeline: [nothing]

nothing:
  step: cheap_steps.Nothing
  x: {default: 0.0, low: -1.0, high: 1.0}
  y: {default: 0.0, low: -1.0, high: 1.0}
