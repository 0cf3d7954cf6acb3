defaults: [saesurv, _self_]

name: deepsurv
description: DeepSurv, a Cox risk net on the filtered features of all blocks, side by side.
pipeline: [covariates, impute, distinct, filter, scale, clinical, risk]

risk: # thousands of inputs: a smaller step and some weight decay, or the first epoch already overfits
  learning_rate: {default: 0.0003, low: 0.00001, high: 0.01}
  l2: {default: 0.001}
