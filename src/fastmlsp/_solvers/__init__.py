"""Summary in, parameters out."""
