# What every neural model's space extends. These settings did well on several public logs.
starts:
  - {dim: 192, batch_size: 128, dropout: 0.49, init_std: 0.033, label_smoothing: 0.21, scale: 7.6,
     new_repeats: 0.1}
  - {dim: 64, batch_size: 128, learning_rate: 0.019, init_std: 0.081, recency: 1.4, scale: 9.1,
     new_repeats: 0.03}
  - {dim: 192, dropout: 0.24, init_std: 0.041, label_smoothing: 0.26, scale: 7.2, min_item_count: 2,
     new_repeats: 0.03}
  - {dim: 192, batch_size: 1024, learning_rate: 0.008, label_smoothing: 0.15, recency: 1, scale: 11}
