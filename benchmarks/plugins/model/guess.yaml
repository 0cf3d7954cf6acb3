task: risk
pipeline: [first, second]

first:
  step: cheap_steps.FirstGuess
  x: {default: 1.0, low: -1.0, high: 1.0}
  y: {default: 1.0, low: -1.0, high: 1.0}
  pause: 0.0
second:
  step: cheap_steps.Guess
  x: {default: 0.0, low: -1.0, high: 1.0}
  y: {default: 0.0, low: -1.0, high: 1.0}
  pause: 0.0
