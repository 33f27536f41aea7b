"""Moments, and the linear projections that are solved from them."""
