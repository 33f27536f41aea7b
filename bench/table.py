"""The one table of benchmark cases."""

from bench import direct_kde, fast_kde, histograms, moments

CASES = [*direct_kde.CASES, *fast_kde.CASES, *histograms.CASES, *moments.CASES]
