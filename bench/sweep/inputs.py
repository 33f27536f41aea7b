"""The inputs of the sweep. Each differs from the plain one in one way."""

import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

import fastmlsp


@dataclass(frozen=True)
class Shape:
    rows: int = 150_000
    columns: int = 7
    dtype: str = "float64"
    layout: str = "C"
    values: str = "normal"
    weighted: bool = False
    labels: str = "int"
    classes: int = 3
    threads: int | None = None
    interface: str = "array"
    has_rivals: bool = True


SHAPES = {
    "plain": Shape(),
    "10 rows": Shape(rows=10, columns=2, classes=2),
    "3,000 rows": Shape(rows=3000),
    "3e6 rows": Shape(rows=3_000_000),
    "1.2e7 rows": Shape(rows=12_000_000, has_rivals=False),
    "1e8 rows": Shape(rows=10**8, columns=1),
    "1 column": Shape(rows=10**6, columns=1),
    "3 columns": Shape(rows=333_333, columns=3),
    "37 columns": Shape(rows=30_000, columns=37),
    "301 columns": Shape(rows=9000, columns=301),
    "float32": Shape(dtype="float32"),
    "int32": Shape(dtype="int32"),
    "Fortran": Shape(layout="F"),
    "strided": Shape(layout="strided"),
    "weights": Shape(weighted=True),
    "heavy tails": Shape(values="heavy"),
    "sorted": Shape(values="sorted"),
    "string labels": Shape(labels="str"),
    "object labels": Shape(labels="object"),
    "1,000 classes": Shape(rows=30_000, classes=1000),
    "one thread": Shape(threads=1),
    **{name: Shape(interface=name) for name in ("pandas", "Polars", "Arrow", "chunks")},
    **{
        name: Shape(rows=10**6, interface=name)
        for name in (".npy", "Parquet", "CSV", "Dask", "command line")
    },
}


@dataclass
class Sample:
    """Rows `X`, labels `y`, targets `t` and weights `w`, made when they are first used."""

    shape: Shape
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @cached_property
    def codes(self):
        codes = np.arange(self.shape.rows) % self.shape.classes
        return np.sort(codes) if self.shape.values == "sorted" else self.rng.permutation(codes)

    @cached_property
    def y(self):
        names = np.array(
            [f"class {k:04}" for k in range(self.shape.classes)],
            self.shape.labels.replace("int", "str"),
        )
        return self.codes if self.shape.labels == "int" else names[self.codes]

    @cached_property
    def X(self):
        shape, size = self.shape, (self.shape.rows, self.shape.columns)
        X = (
            self.rng.standard_t(2.5, size)
            if shape.values == "heavy"
            else self.rng.standard_normal(size)
        )
        X += self.rng.normal(size=(shape.classes, shape.columns))[self.codes] / np.sqrt(
            shape.columns
        )
        if shape.values == "sorted":
            X[:, 0].sort()
        X = (X * 100 if shape.dtype == "int32" else X).astype(
            shape.dtype, shape.layout[0].replace("s", "C"), copy=False
        )
        return X.repeat(2, axis=1)[:, ::2] if shape.layout == "strided" else X

    @cached_property
    def t(self):
        return self.X.sum(axis=1, dtype=float) + self.X[:, 0].std(dtype=float) * self.rng.normal(
            size=self.shape.rows
        )

    @cached_property
    def w(self):
        return self.rng.random(self.shape.rows) if self.shape.weighted else None

    @cached_property
    def _folder(self):
        return tempfile.TemporaryDirectory()

    def source(self, X, y):
        """A function that gives (X, y) to fastmlsp, and one that gives them to a peer."""
        import pandas as pd

        interface = self.shape.interface
        if interface == "array":
            return (lambda: (X, y),) * 2
        names = [f"x{k}" for k in range(X.shape[1])]
        frame = pd.DataFrame(X, columns=names)
        if interface in ("pandas", "Polars", "Arrow"):
            import polars as pl
            import pyarrow as pa

            table = {"pandas": pd.DataFrame, "Polars": pl.from_pandas, "Arrow": pa.table}[
                interface
            ](frame)
            return (lambda: (table, y),) * 2
        if interface == ".npy":
            np.save(path := Path(self._folder.name, "data.npy"), X if y is None else np.c_[X, y])
            target, features = None if y is None else str(X.shape[1]), slice(X.shape[1])
            return (
                lambda: (fastmlsp.scan(path), target),
                lambda: ((rows := np.load(path, "r"))[:, features], target and rows[:, -1]),
            )
        if interface == "chunks":
            xs, ys = np.array_split(X, 30), None if y is None else np.array_split(y, 30)
            return (
                lambda: (iter(xs) if y is None else zip(xs, ys, strict=True), None),
                lambda: (np.concatenate(xs), None if y is None else np.concatenate(ys)),
            )
        if interface == "Dask":
            import dask.array

            array = dask.array.from_array(X, (len(X) // 4, -1), name=False).persist()
            return lambda: (array, y), lambda: (array.compute(), y)
        path, target = (
            self.file(frame if y is None else frame.assign(y=y)),
            None if y is None else "y",
        )

        def loaded():
            table = (
                pd.read_parquet(path)
                if interface == "Parquet"
                else pd.read_csv(path, engine="pyarrow")
            )
            return table[names].to_numpy(), target and table[target].to_numpy()

        return lambda: (fastmlsp.scan(path), target), loaded

    def file(self, frame):
        import pyarrow as pa
        import pyarrow.csv

        is_parquet = self.shape.interface == "Parquet"
        path = Path(self._folder.name) / ("data.parquet" if is_parquet else "data.csv")
        if is_parquet:
            frame.to_parquet(path)
        else:
            pyarrow.csv.write_csv(pa.table(frame), path)
        return path
