# `raysbr models niser` lists every key with its default. The defaults are the first trial.
search:
  dim: [64, 96, 192]
  dropout: {low: 0.0, high: 0.5}
  scale: {low: 6, high: 16, when: {scoring: cosine}}
  learning_rate: {low: 0.002, high: 0.02, log: true}
  min_item_count: [1, 2, 5]

presets:
  paper:
    {dim: 100, scale: 16, dropout: 0.1, max_length: 10, repeat_bonus: false, loss: full,
     batch_size: 100, learning_rate: 0.001, schedule: step, decay_factor: 0.1, decay_every: 3,
     weight_decay: 1e-5, epochs: 10,
     input_skip: false, width_scaling: false}
