"""Figures, tables and pages, made from arrays and DataFrames."""
