seeds: 2
trials: 1
epochs: 1
set: {dim: 8, max_length: 4, precision: fp32}
data:
  shop: {shop: {sessions: 100, items: 20}}
models: [srgtm, itemknn]
studies: [{model: srgtm, studies: dwell}]
