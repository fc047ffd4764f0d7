"""What is written for people: folders, TensorBoard logs, tables, plots and pages."""
