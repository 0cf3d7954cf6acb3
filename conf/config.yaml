defaults:
  - _self_
  - model: null
  - dataset: simulated
  - search: tpe
  - evaluation: default
  - launcher: local

model: ensemble,saesurv,clinical_cox # a string, which a choice from the group replaces
name: null # by default, the dataset's name
root: mlruns
seed: 0
workers: null # by default, one for each core
device: auto
precision: auto # bfloat16 for large layers where the CPU has it
trainer: {} # arguments of Lightning's Trainer, such as callbacks
plugins: null # a directory with custom steps and model/*.yaml
