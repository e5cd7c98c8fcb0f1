defaults: {epochs: 3, dim: 8, memory_size: 200, neighbors: 8}
search:
  learning_rate: {low: 0.0001, high: 0.05, log: true}
# Tests hold trials in their second epoch, which a pruned trial would never reach.
pruning: {enabled: false}
