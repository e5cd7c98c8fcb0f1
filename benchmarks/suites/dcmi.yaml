# DCMI's claims on Food-Kitchen. docs/findings.md has the command, and the reason for the seeds
# and the margin.
trials: 6
seeds: 5
margin: 0.13

data:
  Food-Kitchen: {data: [amazon-food-kitchen/food.csv.gz, amazon-food-kitchen/kitchen.csv.gz]}

models: [dcmi, cdhrm, datmdi, ddghm, mifn, srgnn, stan, itemknn]

studies:
  - model: dcmi
    studies: [cross-domain, one-channel, fusion, alpha, beta, tau, dim]
