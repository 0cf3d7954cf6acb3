sampler: {_target_: optuna.samplers.TPESampler} # any Optuna sampler, with its arguments beside it
pruner: {_target_: survsweep.search.pruning.FoldPruner}
mode: staged # or joint: one search over all steps, on the objective
trials: 20 # for each stage
minutes: null # a time limit for each job's search, shared evenly by its stages
objective: null # by default c_index, or energy_distance for generative models
ensemble_size: 8 # the maximum number of trials that the model is built from; 1 takes the best trial alone
parallel_trials: 1 # trials of one job that are sampled together, and may run at once
warm_start: null # a sweep whose trials are reused, or a config that is tried first
prune: true
grid_levels: 3 # the values that a grid takes from each range
