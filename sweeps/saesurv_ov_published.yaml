# SAEsurv-net on OV with the paper's hyperparameters (Tables IV to VII) and covariates (Appendix A).
# One of those, tumour status, is known only after diagnosis, so the results are marked as using follow-up.
name: saesurv_ov_published
dataset:
  base: tcga_ov
  clinical: [age, stage, grade, race, person_neoplasm_cancer_status]
search: none
evaluation: {splits: 20}
model:
  base: saesurv
  encoder:
    for_block:
      expression:
        dropout: 0.3683
        units: 450
        optimiser: nadam
        activation: tanh
        l2: 0.0
        learning_rate: 0.001
        epochs: 80
        batch_size: 100
      cnv:
        dropout: 0.1624
        units: 580
        optimiser: adamax
        activation: selu
        l2: 0.0
        learning_rate: 0.01
        epochs: 80
        batch_size: 40
  fusion:
    dropout: 0.1515
    units: 365
    optimiser: adam
    activation: softsign
    l2: 0.0
    learning_rate: 0.01
    epochs: 60
    batch_size: 80
  risk:
    dropout_1: 0.1753
    dropout_2: 0.4039
    units_1: 195
    units_2: 100
    optimiser: rmsprop
    activation: tanh
    l1: 0.01
    l2: 0.001
    learning_rate: 0.0001
    epochs: 70
    batch_size: 30
