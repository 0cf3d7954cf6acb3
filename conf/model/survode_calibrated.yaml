defaults: [survode, _self_]

name: survode_calibrated
description: SurvODE plus the mean and covariance that it misses, so that generated cohorts look like real ones.

generator:
  step: survode/calibrated_generator
  noise: correlated # or independent
