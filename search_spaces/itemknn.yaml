# `raysbr models itemknn` lists every key with its default. The defaults are the first trial.
search:
  neighbors: [50, 100, 500]
  shrinkage: {low: 1, high: 200, log: true}
  itself: [true, false]
  min_item_count: [1, 2]

presets:
  paper: {neighbors: 100, shrinkage: 20, itself: false}
