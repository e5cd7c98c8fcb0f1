# DCMI's parts on Food-Kitchen, around its winner in dcmi-rivals.yaml. docs/findings.md has the
# command, and the reason for the seeds and the margin.
seeds: 4
margin: 0.13

data:
  Food-Kitchen: {data: [amazon-food-kitchen/food.csv.gz, amazon-food-kitchen/kitchen.csv.gz]}

studies:
  - {model: dcmi, from: dcmi-rivals-Food-Kitchen, studies: [cross-domain, one-channel, fusion]}
