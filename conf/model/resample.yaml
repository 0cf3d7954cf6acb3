name: resample
task: generative
description: Real training patients drawn at random, whatever the time. The yardstick for every generator.
pipeline: [genes, generator]

genes:
  step: preprocess/time_varying_genes
  each_block: [expression]
  # Not searched: scores are measured on these genes, so a search would pick the easiest.
  count: 100
  zero_share: 0.15
  outlier: 6.0

generator:
  step: survode/resample
