# SR-GTM's claims on one week of Yoochoose. docs/findings.md has the command, and the reason for
# the seeds and the margin.
trials: 6
seeds: 5
margin: 0.5

data:
  Week: {data: yoochoose-100k/train.tsv, test_data: yoochoose-100k/test.tsv}

models: [srgtm, srgnn, stan]

studies:
  - {model: srgtm, studies: [components, positions, fusion, neighbors]}
