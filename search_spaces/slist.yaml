# `raysbr models slist` lists every key with its default. The defaults are the first trial.
search:
  balance: {low: 0.0, high: 1.0}
  penalty: {low: 1, high: 100, log: true}
  distance_decay: {low: 0.2, high: 8, log: true}
  position_decay: {low: 0.2, high: 8, log: true}
  age_decay: {low: 1, high: 1000, log: true}
  min_item_count: [1, 2]

presets:
  paper-yoochoose: {balance: 0.4, distance_decay: 1, position_decay: 1, age_decay: 4}
  paper-retailrocket: {balance: 0.2, distance_decay: 0.25, position_decay: 4, age_decay: 256}
