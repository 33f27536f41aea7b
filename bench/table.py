"""The one table of benchmark cases."""

from bench import direct_kde

CASES = [*direct_kde.CASES]
