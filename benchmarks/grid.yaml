# The ranges from which the search benchmark draws its configs. A model ignores keys that it lacks.
dim: [64, 192, 192]
scale: {low: 7.0, high: 14.0}
dropout: {low: 0.1, high: 0.5}
learning_rate: {low: 0.004, high: 0.02, log: true}
batch_size: [128, 512, 1024]
label_smoothing: {low: 0.0, high: 0.3}
recency: {low: 0.0, high: 2.0}
init_std: {low: 0.02, high: 0.15, log: true}
min_item_count: [1, 1, 2]
new_repeats: [0.03, 0.1, 0.3]
neighbors: [16, 32, 64, 128, 256, 512]
intensity: {low: 0.5, high: 20.0, log: true}
fusion: [gate, max, concat]
