# `raysbr models srgtm` lists every key with its default. The defaults are the first trial.
extends: neural  # for four `starts`, which are tried after the defaults

search:
  neighbors: {choices: [16, 32, 64, 128, 256, 512], when: {memory: true}}
  intensity: {low: 0.5, high: 20, log: true, when: {memory: true}}
  fusion: {choices: [gate, max, concat], when: {memory: true}}
  dim: [64, 96, 192]
  scale: {low: 6, high: 13, when: {scoring: cosine}}
  dropout: {low: 0.1, high: 0.5}
  learning_rate: {low: 0.004, high: 0.025, log: true}
  batch_size: [128, 256, 512, 1024]
  init_std: {low: 0.02, high: 0.15, log: true}
  label_smoothing: {low: 0.0, high: 0.3}
  recency: {low: 0.0, high: 2.0}
  min_item_count: [1, 2]

explore: [neighbors, dim, fusion]  # the keys whose effects a sweep reports

presets:
  paper:
    {dim: 256, scale: 12, steps: 3, memory_size: 10000, neighbors: 512, intensity: 1, dropout: 0.1,
     batch_size: 100, learning_rate: 0.001, weight_decay: 1e-5, schedule: step, decay_factor: 0.1,
     decay_every: 3, epochs: 10, repeat_bonus: false, loss: full,
     input_skip: false, width_scaling: false, unit_fusion: false}
  # Accuracy per CPU second: positions and attention, but no GNN, memory or dwell time.
  fast:
    {memory: false, dwell: none, steps: 0, dropout: 0.25, label_smoothing: 0.3, recency: 1.5,
     batch_size: 512, learning_rate: 0.007, epochs: 4, scale: 12,
     input_skip: false, width_scaling: false, bonus_rate: 1}
  # The winner of a sweep on Yoochoose 1/64, unrounded so that it repeats.
  best:
    {memory: false, dwell: none, steps: 0, dim: 192, dropout: 0.2175246424867971,
     scale: 10.929950827178342, label_smoothing: 0.15306138127862498, recency: 0.9731068225023811,
     blend: 0.06960877655602724, batch_size: 1024, learning_rate: 0.007997126574388867, epochs: 4,
     input_skip: false, width_scaling: false, bonus_rate: 1}

ablations:
  components:
    variants:
      NT: {dwell: none}
      IFEM: {memory: false}
  positions:
    base: {positions: reverse}
    variants:
      NP: {positions: none}
      FP: {positions: forward}
  fusion:
    base: {fusion: gate}
    variants:
      MAX: {fusion: max}
      CAT: {fusion: concat}
  dwell:
    base: {dwell: query}
    variants:
      weight: {dwell: weight}
  dwell-without-memory:
    base: {memory: false, dwell: none}
    variants:
      weight: {dwell: weight}
  safeguards:
    on_request: true
    variants:
      no input skip: {input_skip: false}
      no width scaling: {width_scaling: false}
      literal fusion: {unit_fusion: false}
  neighbors: {curve: neighbors, values: [16, 32, 64, 128, 256, 512]}
