"""Classifiers and decisions."""
