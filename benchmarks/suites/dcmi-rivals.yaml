# DCMI against its rivals on Food-Kitchen. docs/findings.md has the command, and the reason for
# the seeds and the margin.
trials: 4
seeds: 4
margin: 0.13

# All models get the same vocabulary, size and length of training. DCMI keeps its paper's fusion.
epochs: 8
set: {min_item_count: 2, dim: 64, batch_size: 256, fusion: bilinear}

data:
  Food-Kitchen: {data: [amazon-food-kitchen/food.csv.gz, amazon-food-kitchen/kitchen.csv.gz]}

models: [dcmi, ddghm, mifn, cdhrm, datmdi, srgnn, itemknn]
