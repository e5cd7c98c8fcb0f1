# `raysbr models stan` lists every key with its default. The defaults are the first trial.
search:
  neighbors: [100, 500, 1500]
  candidates: [1000, 2000, 5000]
  position_decay: {low: 0.3, high: 20, log: true}
  age_decay: {low: 1, high: 1000, log: true}
  distance_decay: {low: 0.3, high: 20, log: true}
  min_item_count: [1, 2]

presets:
  paper-yoochoose:
    {neighbors: 500, candidates: 5000, position_decay: 1, age_decay: 10, distance_decay: 1}
  paper-retailrocket:
    {neighbors: 500, candidates: 1000, position_decay: 1.81, age_decay: 100, distance_decay: 0.45}
