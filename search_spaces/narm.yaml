# `raysbr models narm` lists every key with its default. The defaults are the first trial.
search:
  dim: [64, 96, 192]
  dropout: {low: 0.0, high: 0.5}
  scale: {low: 6, high: 16, when: {scoring: cosine}}
  learning_rate: {low: 0.002, high: 0.02, log: true}
  state_dropout: {low: 0.0, high: 0.5}
  min_item_count: [1, 2, 5]

presets:
  paper:
    {dim: 50, width: 2, scoring: dot, dropout: 0.25, state_dropout: 0.5, max_length: 19,
     repeat_bonus: false, loss: full, batch_size: 512, learning_rate: 0.001, schedule: constant,
     epochs: 30,
     input_skip: false, width_scaling: false}
