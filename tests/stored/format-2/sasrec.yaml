search:
  layers: [1, 2]
  dim: [32, 64]
  learning_rate: {low: 0.001, high: 0.02, log: true}

ablations:
  positions:
    variants:
      no positions: {positions: false}
