splits: null # by default 5, or all that the splits file has
splits_file: null # a table, or a directory with a <dataset>.tsv for each dataset
test_share: 0.2
folds: 5
final: true # also search and fit on all patients, for export
yardstick: auto # the model that others are compared with: clinical_cox, or resample for generative models
shuffle_outcomes: false # a control: every score should fall to chance
design: extrapolation # or interpolation: which deaths a generative model is tested on
