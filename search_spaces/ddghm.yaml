# `raysbr models ddghm` lists every key with its default. The defaults are the first trial.
defaults:
  dim: 64

search:
  dim: [32, 64, 128]
  dropout: {low: 0.0, high: 0.5}
  scale: {low: 6, high: 16, when: {scoring: cosine}}
  learning_rate: {low: 0.002, high: 0.02, log: true}
  alpha: {low: 0.05, high: 1.0, log: true}
  beta: {low: 0.005, high: 0.5, log: true}
  mask_rate: {low: 0.1, high: 0.5}
  min_item_count: [1, 2, 5]
