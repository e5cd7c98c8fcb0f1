# `raysbr models gru4rec` lists every key with its default. The defaults are the first trial.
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
  state_dropout: {low: 0.0, high: 0.5}
  min_item_count: [1, 2]

presets:
  paper:
    {dim: 100, scoring: dot, dropout: 0, state_dropout: 0.5, repeat_bonus: false, loss: full,
     batch_size: 50, learning_rate: 0.001, schedule: constant, epochs: 10,
     input_skip: false, width_scaling: false}
