import json
import shlex

import numpy as np
import pandas as pd
import pytest

import fastmlsp
from fastmlsp._load import SAVED_NAMES
from fastmlsp.cli import main
from fastmlsp.cli.models import MODELS
from tests.helpers import run_python


@pytest.fixture
def frame(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"a": rng.normal(size=300), "b": rng.normal(size=300)})
    frame["n"] = (frame.a + rng.normal(size=300) > 0).astype(int)
    frame["label"] = np.array(["=1+1", "007", "plain"])[frame.n + (frame.b > 1)]
    frame[:100].to_csv("one.csv", index=False)
    frame[100:].to_parquet("two.parquet")
    return frame


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        assert main(shlex.split(line)) == status, capsys.readouterr().err
        output = capsys.readouterr()
        return output.err if status else output.out

    return run


@pytest.mark.parametrize("name", MODELS)
def test_every_model_fits_shows_and_applies(frame, run, name):
    model = getattr(fastmlsp, MODELS[name])()
    columns = ["n"] if name in ("bernoulli", "poisson") else ["a", "b"]
    y = {"classifier": "label", "regressor": "n"}.get(model.__sklearn_tags__().estimator_type)
    options = f"--columns {','.join(columns)}" + f" --target {y}" * bool(y)
    assert "300 rows used" in run(f"fit {name} one.csv two.parquet {options} -o m.npz")
    shown = json.loads(run("show m.npz --json" + " --plot m.png" * (y != "n")))
    assert (shown["estimator"], shown["feature_names_in_"]) == (MODELS[name], columns)
    assert "n_samples_seen_: 300" in run("show m.npz")
    if name != "moments":
        run("apply m.npz one.csv two.parquet -o out.parquet")
        model.fit(frame[columns], y and frame[y])
        method = next(
            getattr(model, x) for x in ("predict", "logpdf", "transform") if hasattr(model, x)
        )
        expected, actual = (
            method(frame).reshape(300, -1)[:, 0],
            pd.read_parquet("out.parquet").iloc[:, 0],
        )
        assert actual.tolist() == pytest.approx(expected.tolist(), abs=1e-5)


def test_every_saved_class_has_a_name():
    assert set(MODELS.values()) == set(SAVED_NAMES)


def test_merging_shards_and_settings(frame, run, tmp_path):
    options = "--columns a,b --target label --set density=kde --set density.bandwidth=[1,2] --set tied=false"
    run(f"fit bayes one.csv {options} --checkpoint progress -o 1.npz")
    run(f"fit bayes two.parquet {options} -o 2.npz")
    run("merge 1.npz 2.npz -o all.npz")
    run("apply all.npz two.parquet -o out.csv")
    expected = fastmlsp.BayesClassifier(fastmlsp.KernelDensity([1, 2])).fit(
        frame[["a", "b"]], frame.label
    )
    out = pd.read_csv("out.csv")
    np.testing.assert_allclose(out.iloc[:, 1:], expected.predict_proba(frame[100:]), rtol=1e-5)
    assert list(out) == ["predicted", "p_007", "p_=1+1", "p_plain"]
    assert {"'=1+1", "'007"} <= set(out.predicted) <= {"'=1+1", "'007", "plain"}
    assert not (tmp_path / "progress").exists()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit pca one.csv -o m.npz", 1, "column 'label'"),
        ("fit pca one.csv -o m.npz", 1, "Leave the column out with --columns,"),
        ("fit pca one.csv --columns a -o one.csv", 1, "also an input"),
        ("fit pca -o one.csv two.parquet", 1, "must end in .npz"),
        ("fit pca one.csv --checkpoint ./one.csv -o m.npz", 1, "also an input"),
        ("fit pca one.csv --columns a -o no/m.npz", 1, "does not exist"),
        ("fit pca one.csv --set whitten=1 -o m.npz", 1, "whitten"),
        ("fit lda one.csv -o m.npz", 1, "needs --target"),
        ("fit svm one.csv -o m.npz", 1, "choose from kde"),
        ("fit pca one.csv", 2, "--output"),
        ("apply m.npz one.csv bad.csv -o out.csv", 1, "bad.csv"),
        ("apply m.npz one.csv -o out.xlsx", 1, "must end in"),
        ("apply m.npz one.csv -o one.csv", 1, "also an input"),
        ("apply m.npz one.csv --method cdf -o out.csv", 1, "choose from transform"),
        ("merge m.npz one.csv -o all.npz", 1, "not saved by fastmlsp"),
        ("show m.npz --plot out.xyz", 1, "xyz"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(frame, run, tmp_path, line, status, message):
    run("fit pca one.csv --columns a,b -o m.npz")
    (tmp_path / "bad.csv").write_text("a,b\n1,NA\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    error = run(line, status)
    assert message in error
    assert error.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_omitted_row_keeps_its_place(frame, run, tmp_path):
    (tmp_path / "gap.csv").write_text("a,b\n9,0\n,0\n-9,0\n")
    run("fit lda one.csv --columns a,b --target n --set nan_policy=omit -o m.npz")
    run("apply m.npz gap.csv -o out.csv")
    assert pd.read_csv("out.csv").predicted.fillna(-1).tolist() == [1, -1, 0]


def test_help_imports_nothing_heavy():
    code = """
        import sys
        from fastmlsp.cli import main
        assert main(["--help"]) == main(["fit", "--help"]) == 0
        assert not {"numpy", "numba", "sklearn"} & set(sys.modules)
    """
    assert "--checkpoint" in run_python(code)


def test_list_options_may_be_repeated(frame, run):
    run("fit moments one.csv --columns a --columns b,n -o m.npz")
    assert list(fastmlsp.load("m.npz").feature_names_in_) == ["a", "b", "n"]


@pytest.mark.parametrize("setting", ["pca standardize", "lda within_class", "bayes tied"])
def test_a_word_for_no_does_not_turn_a_setting_on(frame, run, setting):
    model, name = setting.split()
    line = f"fit {model} one.csv --columns a,b --target n --set {name}=FALSE -o m.npz"
    assert f"{name} must be True or False" in run(line, 1)


def test_merge_does_not_replace_data(frame, run):
    run("fit moments one.csv --columns a -o m.npz")
    assert "must end in .npz" in run("merge m.npz -o one.csv", 1)
    assert len(pd.read_csv("one.csv")) == 100
