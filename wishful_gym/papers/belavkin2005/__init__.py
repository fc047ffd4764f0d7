"""Belavkin (2005): learners who choose by chance."""
