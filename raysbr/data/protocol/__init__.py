"""From events to folds: order, filters, the split, leaks and the audit."""
