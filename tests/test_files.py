import gzip
import io
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastmlsp
from fastmlsp import PCA, BayesClassifier, LeastSquares, Moments, scan
from fastmlsp._solvers import logistic
from fastmlsp._sources import tables

CLEAN = "a,b c\n1,2.5\n3,-4\n5,7e1\n"
ROWS = np.array([[1, 2.5], [3, -4], [5, 70]])


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_VALUES", 1)  # Chunks then have the least size, 1,024 rows.


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def assert_moments_of(model, rows):
    assert (model.n_samples_seen_, model.n_omitted_) == (len(rows), 0)
    np.testing.assert_allclose(model.mean_, rows.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(model.covariance(), np.cov(rows.T), rtol=1e-11)


SAVED_AS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("\n3", "\n\n,\n3") + "\n,\n",
    "header case and spaces": CLEAN.replace("a,b c", " A , B_C "),
    "a header as NumPy writes it": "# " + CLEAN,
    "quoted": '"a","b c"\n"1","2.5"\n"3","-4"\n"5","7e1"',
    "spaces": CLEAN.replace(",", ", "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "reordered": "b c,a\n2.5,1\n-4,3\n70,5\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(write, form):
    path = write(SAVED_AS[form])
    model = Moments().fit(scan(path, ["a", "b c"]))
    assert_moments_of(model, ROWS)
    assert list(model.feature_names_in_) == ["a", "b c"]
    assert_moments_of(Moments().fit(scan([write(CLEAN, "first.csv"), path])), np.tile(ROWS, (2, 1)))


AMBIGUOUS = {
    "decimal commas": (
        "a;b c\n1;2,5\n3;-4\n5;70,0\n",
        "line 2, column 'b c'.*decimal=",
        {"decimal": ","},
    ),
    "title": ("Report\n" + CLEAN, "skip=", {"skip": 1}),
    "padded title": ("Report,\n" + CLEAN, "skip=", {"skip": 1}),
    "units": (
        CLEAN.replace("c\n", "c\nm,kg\n"),
        "line 2, column 'a': 'm'.*units",
        {"skip": 2, "header": ["a", "b"]},
    ),
    "text column": (
        "a,b,c\n1,2.5,x\n3,-4,y\n5,70,z",
        "line 2, column 'c'.*columns=",
        {"columns": ["a", "b"]},
    ),
    "row numbers": (
        ",a,b\n0,1,2.5\n1,3,-4\n2,5,70",
        "column 0 has no name.*columns=",
        {"columns": [1, 2]},
    ),
    "numbers for names": (CLEAN.replace("a,b c", "2019,2020"), "header=True", {"header": True}),
    "latin-1": (CLEAN.replace("a,", "é,").encode("latin-1"), "encoding=", {"encoding": "latin-1"}),
    "utf-16": (CLEAN.encode("utf-16"), "encoding=", {"encoding": "utf-16"}),
    "spaces": (CLEAN.replace("b c", "b").replace(",", " "), "delimiter=", {"delimiter": " "}),
}


@pytest.mark.parametrize("form", AMBIGUOUS)
def test_an_ambiguous_file_names_the_option_that_settles_it(write, form):
    content, message, options = AMBIGUOUS[form]
    with pytest.raises(ValueError, match=f"data.csv.*{message}"):
        Moments().fit(scan(write(content)))
    assert_moments_of(Moments().fit(scan(write(content), **options)), ROWS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "6\n7,8\n", "line 5: the number of fields is not 2"),
        (CLEAN + "6,7,8\n", "line 5: the number of fields is not 2"),
        (CLEAN + "6,?\n", "line 5, column 'b c': '.' is not a number.*na_values="),
        (CLEAN + "#N/A,1\n", "NaN in row 3 of .*data.csv, column 'a'"),
        ("a\n1,5\n2,5\n", "decimal="),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        ('a,b\n1,"2\n3,4\n5,6\n', "quote"),
        ("a, b\n1, 2\n2, NA\n", "NaN in row 1"),
        (CLEAN + "  \n1,2\n", "line 5 has only spaces"),
        (CLEAN + "6,7\r\n8,9\n", "line ends mixed"),
        ("a,b\n", "X is empty"),
        ("", "is empty"),
    ],
)
def test_a_broken_file_is_refused(write, content, message):
    with pytest.raises(ValueError, match=message):
        Moments().fit(scan(write(content)))


@pytest.mark.parametrize(
    ("content", "columns", "omitted"),
    [
        ("a,b\n1,2\nNA,NA\n,\n3,4\nNA,\n", None, 2),
        ('a\n1\n\n""\n3\n', None, 1),
        ("a,b\n1,x\n,y\n,\n3,z", "a", 1),
    ],
)
def test_missing_rows_are_counted_and_blank_ones_are_no_rows(write, content, columns, omitted):
    model = Moments(nan_policy="omit").fit(scan(write(content), columns))
    assert (model.n_samples_seen_, model.n_omitted_, model.mean_[0]) == (2, omitted, 2)


def test_a_late_decimal_is_not_rounded(write):
    path = write(gzip.compress(b"a\n" + b"1\n" * 10**6 + b"2.5\n", 1), "late.csv.gz")
    assert Moments().fit(scan(path)).mean_[0] == pytest.approx(1 + 1.5 / 1_000_001, rel=1e-15)
    with pytest.raises(ValueError, match=r"cut\.csv\.gz"):
        Moments().fit(scan(write(path.read_bytes()[:-20], "cut.csv.gz")))


def test_a_cut_zstandard_file_is_refused(write):
    whole = pa.compress("\n".join(map(str, ["a", *range(10**5)])).encode(), "zstd", asbytes=True)
    assert Moments().fit(scan(write(whole, "a.csv.zst"))).n_samples_seen_ == 10**5
    with pytest.raises(ValueError, match=r"a\.csv\.zst.*Truncated"):
        Moments().fit(scan(write(whole[: len(whole) // 2], "a.csv.zst")))


def test_a_decimal_comma_is_no_delimiter(write):
    for content, means in [
        ("9,5\n2,25\n0,25\n", [4]),
        ("9,5;2,5\n2,5;3,5\n", [6, 3]),
        ('a,b\n"1,5",2\n', [1.5, 2]),
    ]:
        assert (
            Moments().fit(scan(write(content), decimal=",", encoding="cp1252")).mean_.tolist()
            == means
        )


def test_labels_that_are_tuples_are_names(rng):
    frame = pd.DataFrame(
        rng.normal(size=(9, 2)), columns=pd.MultiIndex.from_product([["t"], ["a", "b"]])
    )
    model = PCA().fit(frame)
    np.testing.assert_array_equal(model.transform(frame.iloc[:, ::-1]), model.transform(frame))


def test_a_file_of_numbers_alone_has_no_header(write):
    model = Moments().fit(scan(write(CLEAN.partition("\n")[2])))
    assert_moments_of(model, ROWS)
    assert not hasattr(model, "feature_names_in_")


def test_paths_and_names_stay_text(write):
    name = 'x"); DROP TABLE t; --'
    write("a,b\n9,9\n9,9\n", "a=7/d1.csv")
    path = write(CLEAN.replace("b c", '"x""); DROP TABLE t; --"'), "a=7/d[1].csv")
    assert_moments_of(Moments().fit(scan(path, ["a", name])), ROWS)
    assert_moments_of(Moments().fit(scan(write(CLEAN, "it's *?.csv"))), ROWS)


def test_shards_must_agree(write):
    first = write(CLEAN, "first.csv")
    for content, message in [
        ("a\n1\n", "has no column 'b c'"),
        ("a,b c,d\n1,2,3\n", "has the column 'd', which"),
        ("2.5,1\n", "no header"),
    ]:
        with pytest.raises(ValueError, match=message):
            Moments().fit(scan([first, write(content)]))
    with pytest.raises(ValueError, match="more than once"):
        scan([first, first.parent / "*.csv"])
    with pytest.raises(FileNotFoundError, match="No file matches"):
        scan(first.parent / "*.tsv")
    with pytest.raises(ValueError, match="local files"):
        scan("s3://bucket/data.csv")


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "parquet", "npy"])
def test_many_files_in_many_chunks(tmp_path, rng, small_chunks, suffix):
    frame = pd.DataFrame(rng.normal(size=(11_000, 4)), columns=list("abyw")).eval("w = w * w")
    for k, start in enumerate(range(0, 11_000, 1000)):
        path, part = tmp_path / f"part-{k}.{suffix}", frame[start : start + 1000 + 9000 * (k == 10)]
        if suffix == "npy":
            np.save(path, part.to_numpy())
        elif suffix == "parquet":
            part.set_axis(list(part.index[::-1]))[list("bawy")].to_parquet(path, row_group_size=300)
        else:
            part.to_csv(path, sep="," if suffix == "csv" else "\t", index=False)
    a, b, y, w = "0123" if suffix == "npy" else "abyw"
    source = scan(tmp_path / f"*.{suffix}", [a, b])
    model, expected = (
        LeastSquares(halflife=3000).fit(*x) for x in [(source, y, w), (frame, "y", "w")]
    )
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-10)
    np.testing.assert_allclose(
        np.concatenate(list(model.predict(source))), expected.predict(frame), atol=1e-12
    )
    assert model.score(source, y, w) == pytest.approx(expected.score(frame, "y", "w"), rel=1e-8)
    assert sum(map(len, source)) == 11_000
    if suffix == "parquet":
        assert Moments().fit(scan(tmp_path / "*.parquet")).n_features_in_ == 4


def test_densities_are_compared_on_a_file(write):
    models = [fastmlsp.Gaussian("diag").fit(ROWS), fastmlsp.KernelDensity(1.0).fit(ROWS)]
    assert fastmlsp.compare(models, scan(write(CLEAN))) == fastmlsp.compare(models, ROWS)


def test_labels_keep_their_type(write):
    for labels, options, classes in [
        (["2", "1"], {}, [1, 2]),
        (["007", "08"], {}, ["007", "08"]),
        ([" b ", "=e\u0301"], {}, ["=é", "b"]),
        (
            ["9007199254740993", "9007199254740992"],
            {"text": "y"},
            ["9007199254740992", "9007199254740993"],
        ),
    ]:
        path = write("x,y\n" + "".join(f"{k},{labels[k // 3]}\n" for k in range(6)))
        model = BayesClassifier().fit(scan(path, **options), "y")
        assert repr(model.classes_.tolist()) == repr(classes)
        assert model.score(scan(path, **options), "y") == 1
    with pytest.raises(ValueError, match="too long to tell apart"):
        BayesClassifier().fit(scan(path), "y")


def test_a_failed_fit_leaves_no_reader_running(write, small_chunks):
    with pytest.raises(ValueError, match="row 0"):
        Moments().fit(scan(write("a,b\nNA,1\n" + "1,2\n" * 9000)))
    assert not [x for x in threading.enumerate() if x.name.startswith("fastmlsp-reader")]


LIBRARIES = {
    "pandas": lambda data: pa.table(data).to_pandas(),
    "pandas, nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas on Arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_tables_are_matched_by_name(rng, small_chunks, library):
    X, y = np.c_[rng.normal(size=3000), rng.integers(0, 9, 3000)], rng.choice(["u", "v"], 3000)
    data = {
        "a": X[:, 0].tolist(),
        "b": [None, *X[1:, 1].astype(int).tolist()],
        "y": [*y[:-1].tolist(), None],
    }
    table = LIBRARIES[library](data)
    with pytest.raises(ValueError, match="NaN in row 0, column 'b'"):
        BayesClassifier().fit(table, "y")
    with pytest.raises(ValueError, match=r"column 'y'.* text"):
        PCA().fit(table)
    model = BayesClassifier(nan_policy="omit").fit(table, "y")
    expected = BayesClassifier().fit(X[1:-1], y[1:-1]).predict_proba(X)
    expected[0] = np.nan
    turned = LIBRARIES[library](dict(reversed(data.items())))
    np.testing.assert_allclose(model.predict_proba(turned), expected, rtol=1e-10)
    assert model.n_omitted_ == 2
    with pytest.raises(ValueError, match="has the columns"):
        model.predict(LIBRARIES[library]({"a": [1.0], "c": [1.0]}))


def test_parquet_columns_of_other_types(tmp_path):
    data = {"a": pa.array([1, 3, 5], pa.decimal128(22, 2)), "b": [True, False, True]}
    pq.write_table(
        pa.table(data | {"t": pa.array([1, 2, 3], pa.timestamp("s"))}), tmp_path / "x.parquet"
    )
    assert_moments_of(
        Moments().fit(scan(tmp_path / "x.parquet", ["a", "b"])), np.c_[[1, 3, 5], [1, 0, 1]]
    )
    with pytest.raises(ValueError, match=r"column 't' of .*x\.parquet"):
        Moments().fit(scan(tmp_path / "x.parquet"))


@pytest.mark.parametrize(("module", "extra"), [("duckdb", "files"), ("tqdm.auto", "progress")])
def test_a_missing_extra_is_named(write, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with (
        fastmlsp.config(progress=True),
        pytest.raises(ImportError, match=rf"pip install .fastmlsp\[{extra}"),
    ):
        Moments().fit(scan(write(CLEAN)))


@pytest.mark.parametrize(
    ("progress", "on_terminal", "shown"),
    [("auto", True, True), ("auto", False, False), (False, True, False)],
)
def test_long_work_shows_progress_on_a_terminal(monkeypatch, rng, progress, on_terminal, shown):
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    monkeypatch.setattr(stream, "isatty", lambda: on_terminal)
    monkeypatch.setattr(fastmlsp._progress, "_QUIET_SECONDS", 0)
    with fastmlsp.config(progress=progress):
        PCA().fit(iter([ROWS, ROWS])).transform(np.zeros((10**6, 2)))
    assert ("rows" in stream.getvalue(), "blocks" in stream.getvalue()) == (shown, shown)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "lines",
    [
        ["a,b c,note", '1,2.5,"so he', "3,-4,said", '5,7e1,twice"'],
        ["note;a;b c", '"so he;1;2.5', "", 'said";3;-4', "twice;5;7e1"],
        ["a,note,b c", "1,so,2.5", '3,",-4', '5,",7e1'],
    ],
)
def test_stray_quotes_swallow_no_rows(write, lines, end):
    path = write(end.join(lines))
    with pytest.raises(ValueError, match=r"look like rows.*quote="):
        Moments().fit(scan(path, ["a", "b c"]))
    assert_moments_of(Moments().fit(scan(path, ["a", "b c"], quote="")), ROWS)
    assert Moments().fit(scan(path, ["a", "b c"], quote='"')).n_samples_seen_ < 3


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    "changes",
    [
        {5000: '1,a,"2', 5009: '1,b,2"'},
        {5000: '1,"a,2', 5004: "?", 5009: '1,b",2'},
        {0: 'x,"s,z', 5: '1,b",2'},
    ],
)
def test_stray_quotes_are_noticed_in_any_column(write, changes, suffix):
    text = "".join(f"{({0: 'x,s,z'} | changes).get(k, '7.5,ab,7')}\n" for k in range(6000)).encode()
    path = write(gzip.compress(text) if suffix else text, f"data.csv{suffix}")
    with pytest.raises(ValueError, match="look like rows"):
        Moments().fit(scan(path, ["x"]))


def test_a_column_that_is_left_out_may_have_another_encoding(write):
    path = write(b"x,s\n" + b"1.5,ab\n" * 5000 + b"1,\xe9\n\n2,ab\n")
    assert Moments().fit(scan(path, ["x"])).n_samples_seen_ == 5002


def test_quoted_text_may_span_lines(write):
    path = write('a,b c,note\n1,2.5,"Mill\n12 High St, Leek, UK"\n3,-4,"x\ny"\n5,7e1,"1,2,3"\n')
    assert_moments_of(Moments().fit(scan(path, ["a", "b c"])), ROWS)
    path = write('note,a\n"Dear Sir,\nthanks",3.5\nnone,2\n')
    assert Moments().fit(scan(path, ["a"])).mean_ == 2.75
    path = write("a,'b c',note\n1,2.5,'x,y'\n3,-4,z\n5,7e1,z\n")
    assert_moments_of(Moments().fit(scan(path, ["a", "b c"], quote="'")), ROWS)


def test_scans_do_not_disturb_each_other(write, small_chunks):
    path = write("a\n" + "".join(f"{k}.5\n" for k in range(5000)))
    list(scan(path))
    sizes = [
        [len(x) for x in tables] for tables in zip(*(scan(path) for _ in range(6)), strict=True)
    ]
    assert np.sum(sizes, axis=0).tolist() == [5000] * 6
    assert_moments_of(Moments().fit(scan(write(CLEAN))), ROWS)


@pytest.mark.skipif(sys.platform != "linux", reason="counts open files in /proc")
def test_many_array_files_are_not_held_open(tmp_path, rng, monkeypatch):
    for k in range(60):
        np.save(tmp_path / f"{k}.npy", np.c_[rng.normal(size=(9, 2)), np.arange(9) % 2, np.ones(9)])
    counts, solve = [len(list(Path("/proc/self/fd").iterdir()))], logistic.solve

    def counting(*arguments):
        counts.append(len(list(Path("/proc/self/fd").iterdir())))
        return solve(*arguments)

    monkeypatch.setattr(logistic, "solve", counting)
    fastmlsp.LogisticRegression().fit(scan(tmp_path / "*.npy"), "2", "3")
    assert counts[1] < counts[0] + 10


@pytest.mark.parametrize("code", [-999, "-999", -99.9])
def test_a_missing_code_is_matched_by_value(tmp_path, code):
    frame = pd.DataFrame({"a": [float(code), 1.5, 2.5]})
    frame.to_csv(tmp_path / "a.csv", index=False, float_format="%.3f")
    frame.astype("f4").to_parquet(tmp_path / "a.parquet")
    decimals = pa.table({"a": pa.array(frame.a.astype(str)).cast(pa.decimal128(6, 2))})
    pq.write_table(decimals, tmp_path / "b.parquet")
    np.save(tmp_path / "a.npy", frame.astype("f4"))
    for path in tmp_path.iterdir():
        model = Moments(nan_policy="omit").fit(scan(path, na_values=[code]))
        assert (model.mean_, model.n_omitted_) == (2, 1)


@pytest.mark.parametrize("ends", [("\r\n", "\n"), ("\n", "\r\n")])
def test_a_break_in_a_cell_may_differ_from_that_of_the_rows(write, ends):
    text = 'a,b c,note{0}1,2.5,"x{1}y"{0}3,-4,p{0}5,70,q{0}'.format(*ends)
    assert_moments_of(Moments().fit(scan(write(text), ["a", "b c"])), ROWS)


def test_one_column_with_decimal_commas(write):
    assert Moments().fit(scan(write('"x"\n1,5\n2,5\n'), decimal=",")).mean_ == 2


@pytest.mark.parametrize("header", ["a,b\n", ""])
def test_truth_values_are_numbers(write, header):
    path = write(header + "True,FALSE\nFalse,FALSE\nTrue,TRUE\n")
    assert_moments_of(Moments().fit(scan(path)), np.array([[1, 0], [0, 0], [1, 1]]))
    model = BayesClassifier().fit(scan(path), "a" if header else "0")
    assert model.classes_.tolist() == ["False", "True"]


def test_a_column_that_starts_empty_has_numbers(write):
    path = write("a,b\n" + "1,\n" * 5000 + "2,2.5\n3,0.5\n")
    assert Moments(nan_policy="omit").fit(scan(path)).mean_.tolist() == [2.5, 1.5]


@pytest.mark.parametrize("first", ["1.5,2.5,#DIV/0!", "1,2,?", "1.5,1.5,failed"])
def test_a_first_row_with_a_failed_value_is_not_taken_for_names(write, first):
    with pytest.raises(ValueError, match="could be names or data"):
        Moments().fit(scan(write(f"{first}\n1,2,3\n4,5,7\n")))


@pytest.mark.parametrize("first", ["id,2019,2020", "y,900.5,800.5", "#,a,b"])
def test_names_may_be_numbers_beside_text(write, first):
    model = Moments().fit(scan(write(f"{first}\n1,2,3\n4,5,7\n")))
    assert list(model.feature_names_in_) == first.split(",")


def test_text_names_columns_as_the_other_options_do(write):
    path = write("x,Ver\n1,1.0\n2,1\n3,2.0\n4,2\n")
    assert len(BayesClassifier().fit(scan(path, text="ver"), "ver").classes_) == 4
    with pytest.raises(ValueError, match="no column 'version'"):
        BayesClassifier().fit(scan(path, text="version"), "ver")


def test_long_labels_stay_apart_beside_a_missing_one(tmp_path):
    labels = [2**60, 2**60 + 1, None, 2**60 + 2]
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4], "y": pd.array(labels, "Int64")})
    frame.to_parquet(path := tmp_path / "a.parquet")
    for source in (frame, pl.read_parquet(path), scan(path)):
        model = BayesClassifier(nan_policy="omit").fit(source, "y")
        assert model.classes_.tolist() == [x for x in labels if x]


def test_set_output_gives_a_frame_for_each_chunk(write):
    source = scan(write(CLEAN))
    model = PCA().set_output(transform="pandas").fit(source)
    scores = pd.concat(model.transform(source))
    assert list(scores.columns) == ["pca0", "pca1"]
    np.testing.assert_allclose(model.inverse_transform(scores[["pca1", "pca0"]]), ROWS)
