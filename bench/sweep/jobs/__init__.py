"""Every public method, with its best peers and a plain NumPy version."""

from bench.sweep.jobs import classifiers, histograms, kernel_estimates, linear, parametric, states

JOBS = [
    job
    for module in (linear, classifiers, parametric, kernel_estimates, histograms, states)
    for job in module.jobs()
]
