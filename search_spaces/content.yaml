# `raysbr models content` lists every key with its default. The defaults are the first trial.
search:
  decay: {low: 0.0, high: 1.0}
  popularity: {low: 0.01, high: 1.0, log: true}
