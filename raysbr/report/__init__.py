"""Tables, plots and pages, from the values that `analysis` computes."""
