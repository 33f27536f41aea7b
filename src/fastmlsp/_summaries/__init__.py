"""Mergeable states that rows are folded into."""
