# The ranges from which the search benchmark draws its configs. A model ignores keys that it lacks.
dim: [64, 96, 192]
scale: {low: 6.0, high: 16.0}
dropout: {low: 0.0, high: 0.6}
learning_rate: {low: 0.003, high: 0.025, log: true}
batch_size: [128, 256, 512, 1024]
label_smoothing: {low: 0.0, high: 0.4}
recency: {low: 0.0, high: 2.5}
init_std: {low: 0.02, high: 0.2, log: true}
bonus_rate: {low: 0.03, high: 1.0, log: true}
min_item_count: [1, 1, 1, 2]
neighbors: [16, 32, 64, 128, 256, 512]
intensity: {low: 0.5, high: 20.0, log: true}
fusion: [gate, max, concat]
