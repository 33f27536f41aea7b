"""Drop-in replacements for NumPy and SciPy functions."""
