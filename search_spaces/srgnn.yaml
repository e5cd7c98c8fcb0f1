# `raysbr models srgnn` lists every key with its default. The defaults are the first trial.
search:
  dim: [64, 96, 192]
  dropout: {low: 0.0, high: 0.5}
  scoring: [dot, cosine]
  scale: {low: 6, high: 16, when: {scoring: cosine}}
  learning_rate: {low: 0.001, high: 0.02, log: true}
  weight_decay: [0, 1e-5, 1e-4]
  min_item_count: [1, 2, 5]

presets:
  paper:
    {dim: 100, scoring: dot, dropout: 0, batch_size: 100, learning_rate: 0.001, weight_decay: 1e-5,
     schedule: step, decay_factor: 0.1, decay_every: 3, epochs: 10, repeat_bonus: false, loss: full,
     input_skip: false, width_scaling: false}
