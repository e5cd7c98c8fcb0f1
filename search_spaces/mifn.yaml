# `raysbr models mifn` lists every key with its default. The defaults are the first trial.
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

starts:
  - {dim: 192, batch_size: 128, dropout: 0.49, init_std: 0.033, label_smoothing: 0.21, scale: 7.6,
     new_repeats: 0.1}
  - {dim: 64, batch_size: 128, learning_rate: 0.019, init_std: 0.081, recency: 1.4, scale: 9.1,
     new_repeats: 0.03}
  - {dim: 192, dropout: 0.24, init_std: 0.041, label_smoothing: 0.26, scale: 7.2, min_item_count: 2,
     new_repeats: 0.03}
  - {dim: 192, batch_size: 1024, learning_rate: 0.008, label_smoothing: 0.15, recency: 1, scale: 11}
