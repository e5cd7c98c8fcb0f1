# `raysbr models dcmi` lists every key with its default. The defaults are the first trial.
extends: neural  # for four `starts`, which are tried after the defaults

defaults:
  dim: 64

search:
  alpha: {low: 0.01, high: 1.0, log: true, when: {contrastive: true}}
  beta: {low: 0.01, high: 1.0, log: true, when: {adversarial: true}}
  tau: {low: 0.05, high: 1.0, log: true, when: {contrastive: true}}
  dim: [32, 64, 128]
  fusion: [bilinear, max, mean, concat]
  dropout: {low: 0.1, high: 0.5}
  scale: {low: 6, high: 13, when: {scoring: cosine}}
  learning_rate: {low: 0.004, high: 0.025, log: true}
  batch_size: [128, 256, 512, 1024]
  init_std: {low: 0.02, high: 0.15, log: true}
  label_smoothing: {low: 0.0, high: 0.3}
  recency: {low: 0.0, high: 2.0}
  min_item_count: [1, 2]

explore: [alpha, beta, tau, dim, fusion]  # the keys whose effects a sweep reports

presets:
  # The paper's decay "by 0.05" is read as times 0.95. For the other reading, set 0.05.
  paper-book-movie:
    {dim: 128, alpha: 0.1, beta: 0.1, tau: 0.5, scoring: dot, dropout: 0, batch_size: 100,
     learning_rate: 0.001, schedule: step, decay_factor: 0.95, decay_every: 4, epochs: 12,
     repeat_bonus: false, loss: full,
     input_skip: false, width_scaling: false, unit_fusion: false}
  paper-food-kitchen:
    {dim: 256, alpha: 0.3, beta: 0.2, tau: 0.5, scoring: dot, dropout: 0, batch_size: 100,
     learning_rate: 0.001, schedule: step, decay_factor: 0.95, decay_every: 4, epochs: 12,
     repeat_bonus: false, loss: full,
     input_skip: false, width_scaling: false, unit_fusion: false}

ablations:
  cross-domain:
    variants:
      no cross-domain input: {contrastive: false, adversarial: false, attention: false}
      CMI-A: {direction: first}
      CMI-B: {direction: second}
  one-channel:
    variants:
      CPI-CL: {contrastive: true, adversarial: false, attention: false}
      CPI-AM: {contrastive: false, adversarial: true, attention: false}
      CPI-PCM: {contrastive: false, adversarial: false, attention: true}
  channel-removed:
    variants:
      no CL: {contrastive: false}
      no AM: {adversarial: false}
      no PCM: {attention: false}
  fusion:
    base: {fusion: bilinear}
    variants:
      max: {fusion: max}
      mean: {fusion: mean}
      concat: {fusion: concat}
  divergence:
    base: {divergence: adversarial}
    variants:
      literal: {divergence: literal}
  safeguards:
    on_request: true
    variants:
      no input skip: {input_skip: false}
      no width scaling: {width_scaling: false}
      literal fusion: {unit_fusion: false}
  alpha: {curve: alpha, values: [0, 0.1, 0.3, 1.0]}
  beta: {curve: beta, values: [0, 0.1, 0.3, 1.0]}
  alpha-by-beta: {cross: [alpha, beta]}
  tau: {curve: tau, values: [0.1, 0.2, 0.5, 1.0]}
  dim: {curve: dim, values: [32, 64, 100, 128, 200, 256, 512]}
