# The space of the sweep that chose SR-GTM's `best` preset. docs/accuracy.md has the command.
defaults:
  {memory: false, dwell: none, steps: 0, dim: 192, dropout: 0.2, label_smoothing: 0.25, recency: 1.5,
   blend: 0.15, batch_size: 1024, learning_rate: 0.009, epochs: 4, scale: 12,
   input_skip: false, width_scaling: false, bonus_rate: 1, fallback: popular}

search:
  steps: [0, 1]
  dim: [160, 192, 256]
  dropout: {low: 0.1, high: 0.3}
  scale: {low: 9, high: 15}
  label_smoothing: {low: 0.1, high: 0.4}
  recency: {low: 0.5, high: 2.5}
  blend: {low: 0.05, high: 0.25}
  learning_rate: {low: 0.005, high: 0.014, log: true}
