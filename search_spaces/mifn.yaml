# `raysbr models mifn` lists every key with its default. The defaults are the first trial.
extends: neural  # for four `starts`, which are tried after the defaults

defaults:
  dim: 64

search:
  dim: [32, 64, 128]
  dropout: {low: 0.1, high: 0.5}
  scale: {low: 6, high: 13, when: {scoring: cosine}}
  learning_rate: {low: 0.004, high: 0.025, log: true}
  batch_size: [128, 256, 512, 1024]
  init_std: {low: 0.02, high: 0.15, log: true}
  label_smoothing: {low: 0.0, high: 0.3}
  recency: {low: 0.0, high: 2.0}
  neighbors: [5, 10, 25]
  min_item_count: [1, 2]
