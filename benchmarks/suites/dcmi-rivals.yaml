# DCMI against its rivals on Food-Kitchen. docs/findings.md has the command, and the reason for
# the seeds and the margin.
trials: 6
seeds: 4
margin: 0.13

# All neural models get the same size and length of training. DCMI keeps its paper's fusion.
epochs: 8
set: {dim: 64, batch_size: 256, fusion: bilinear}

data:
  Food-Kitchen: {data: [amazon-food-kitchen/food.csv.gz, amazon-food-kitchen/kitchen.csv.gz]}

models: [dcmi, ddghm, mifn, cdhrm, datmdi, srgnn, itemknn]
