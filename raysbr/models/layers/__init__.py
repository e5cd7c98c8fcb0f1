"""What models are built from: the head, the item table, blocks, the memory and kernels."""
