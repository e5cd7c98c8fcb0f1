"""How an option is declared. The command line, the Python calls and the record follow from it."""
