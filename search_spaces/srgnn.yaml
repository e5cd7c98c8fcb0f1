# `raysbr models srgnn` lists every key with its default. The defaults are the first trial.
extends: neural  # for four `starts`, which are tried after the defaults

search:
  dim: [64, 96, 192]
  dropout: {low: 0.1, high: 0.5}
  scale: {low: 6, high: 13, when: {scoring: cosine}}
  learning_rate: {low: 0.004, high: 0.025, log: true}
  batch_size: [128, 256, 512, 1024]
  init_std: {low: 0.02, high: 0.15, log: true}
  label_smoothing: {low: 0.0, high: 0.3}
  recency: {low: 0.0, high: 2.0}
  min_item_count: [1, 2]

presets:
  paper:
    {dim: 100, scoring: dot, dropout: 0, batch_size: 100, learning_rate: 0.001, weight_decay: 1e-5,
     schedule: step, decay_factor: 0.1, decay_every: 3, epochs: 30, patience: 10, init_std: 0.0577,
     max_length: 1000, repeat_bonus: false, loss: full,
     input_skip: false, width_scaling: false}
