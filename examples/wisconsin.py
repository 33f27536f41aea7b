"""Whitening, PCA, LDA and decisions under risk on the Wisconsin breast cancer data."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_predict

from fastmlsp import PCA, BayesClassifier, Gaussian, LinearDiscriminantAnalysis, decide

COLOURS = {"benign": "C0", "malignant": "C3"}


def draw_views(axes, X, y):
    pair = X[:, [0, 7]] * [1, 100]  # Mean radius, and mean concave points in per cent.
    views = {
        "Raw": pair,
        "Decorrelated": PCA().fit_transform(pair),
        "Whitened": PCA(whiten=True).fit_transform(pair),
    }
    for ax, (title, points) in zip(axes[0], views.items(), strict=True):
        for label, colour in COLOURS.items():
            ax.scatter(*points[y == label].T, s=5, color=colour, label=label)
        ax.set_title(title)
        ax.axis("equal")
    axes[0, 0].legend()

    projections = {
        "PCA, first component": PCA(1),
        "LDA without $S_w$": LinearDiscriminantAnalysis(within_class=False),
        "LDA with $S_w$": LinearDiscriminantAnalysis(),
    }
    for ax, (title, projection) in zip(axes[1], projections.items(), strict=True):
        scores = projection.fit_transform(X, y)[:, 0]
        for label, colour in COLOURS.items():
            ax.hist(scores[y == label], np.histogram_bin_edges(scores, 40), color=colour, alpha=0.6)
        ax.set_title(title)


def print_trade_offs(X, y):
    classifier = BayesClassifier(Gaussian(), tied=True)
    posteriors = cross_val_predict(classifier, X, y, cv=10, method="predict_proba")
    ill = y == "malignant"
    print("cost of a miss  cost of referral  missed cancers  false alarms  referred")
    for miss, referral in [(1, None), (10, None), (100, None), (10, 0.3), (10, 0.1)]:
        action, _, referred = decide(
            posteriors, {"malignant": {"benign": miss}}, np.unique(y), referral
        )
        wrong = (action != y) & ~referred
        missed, alarms = sum(wrong & ill), sum(wrong & ~ill)
        print(f"{miss:14}  {referral or '-':>16}  {missed:14}  {alarms:12}  {sum(referred):8}")


def main(picture):
    data = load_breast_cancer()
    X, y = data.data, data.target_names[data.target]
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    draw_views(figure.subplots(2, 3), X, y)
    figure.savefig(picture, dpi=110)
    print_trade_offs(X, y)
    print(f"Saved {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "wisconsin.png"))
