# DCMI's curves on Food-Kitchen's validation, around its winner in dcmi-rivals.yaml.
# docs/findings.md has the command.
seeds: 1
epochs: 4  # half the base's length, since the widest fits are slow

data:
  Food-Kitchen: {data: [amazon-food-kitchen/food.csv.gz, amazon-food-kitchen/kitchen.csv.gz]}

studies:
  - {model: dcmi, from: dcmi-rivals-Food-Kitchen, studies: [alpha, beta, tau, dim]}
