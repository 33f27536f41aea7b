"""Drivers that pick a method, cut the work into blocks and run them on the pool."""
