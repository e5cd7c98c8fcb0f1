# SR-GTM's claims on the sparse set, which has no dwell times. docs/findings.md has the command,
# and the reason for the seeds and the margin.
trials: 6
seeds: 5
margin: 0.5

data:
  Sparse:
    {data: retailrocket/train.csv.gz, test_data: retailrocket/test.csv.gz, min_prefix: 2,
     train_fraction: 0.125}

models: [srgtm, srgnn, stan]

studies:
  - {model: srgtm, studies: [components, positions, fusion]}
