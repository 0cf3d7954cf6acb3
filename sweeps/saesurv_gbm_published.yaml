# SAEsurv-net on GBM with the paper's hyperparameters (Tables IV to VII) and covariates (Appendix A).
# One of those, radiotherapy, is known only after diagnosis, so the results are marked as using follow-up.
name: saesurv_gbm_published
dataset:
  base: tcga_gbm
  clinical: [age, gender, radiation_therapy]
search: none
evaluation: {splits: 20}
model:
  base: saesurv
  encoder:
    for_block:
      expression:
        dropout: 0.4567
        units: 290
        optimiser: adam
        activation: softsign
        l2: 0.0
        learning_rate: 0.001
        epochs: 50
        batch_size: 30
      cnv:
        dropout: 0.022
        units: 230
        optimiser: adam
        activation: selu
        l2: 0.0001
        learning_rate: 0.01
        epochs: 60
        batch_size: 55
  fusion:
    dropout: 0.1071
    units: 400
    optimiser: adamax
    activation: softsign
    l2: 0.00001
    learning_rate: 0.01
    epochs: 40
    batch_size: 40
  risk:
    dropout_1: 0.3307
    dropout_2: 0.3307
    units_1: 60
    units_2: 60
    optimiser: nadam
    activation: sigmoid
    l1: 0.00001
    l2: 0.0
    learning_rate: 0.001
    epochs: 10
    batch_size: 50
