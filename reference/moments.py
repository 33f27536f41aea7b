"""Moments and the models solved from them, by their textbook formulas."""

import numpy as np
from scipy import special


def mean_and_scatter(X, weights=None, dtype=np.longdouble):
    X = np.asarray(X, dtype)
    mean = X[0] + np.average(X - X[0], axis=0, weights=weights)
    centred = X - mean
    weighted = centred if weights is None else centred * np.asarray(weights, dtype)[:, None]
    return mean.astype(float), (weighted.T @ centred).astype(float)


def covariance(X):
    return mean_and_scatter(X, dtype=float)[1] / (len(X) - 1)


def gaussian_logpdf(Q, mean, covariance):
    lower = np.linalg.cholesky(covariance)
    z = (Q - mean) @ np.linalg.inv(lower).T
    return -(z * z).sum(axis=1) / 2 - np.log(lower.diagonal() * np.sqrt(2 * np.pi)).sum()


def gaussian_posteriors(X, y, Q, form="full", tied=False):
    classes, counts = np.unique(y, return_counts=True)
    means, scatters = zip(*(mean_and_scatter(X[y == k], dtype=float) for k in classes), strict=True)
    logs = []
    for mean, scatter, count in zip(means, scatters, counts, strict=True):
        matrix = sum(scatters) / len(X) if tied else scatter / count
        if form != "full":
            variances = matrix.diagonal()
            matrix = np.diag(variances) if form == "diag" else np.eye(len(mean)) * variances.mean()
        logs.append(gaussian_logpdf(Q, mean, matrix) + np.log(count))
    return special.softmax(np.column_stack(logs), axis=1)
