"""The commands and their options."""

from pathlib import Path
from typing import Annotated, Any

import typer

import fastmlsp
from fastmlsp._replacing import writable
from fastmlsp.cli.models import MODELS, build

app = typer.Typer(
    help="Fit densities, projections, regressions and classifiers to files of any size.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _text(help: str, metavar: str = "TEXT") -> Any:
    return typer.Option(help=help, metavar=metavar, show_default=False)


Files = Annotated[
    list[str],
    typer.Argument(metavar="FILE...", help="CSV, TSV, Parquet or .npy files, or patterns."),
]
Saved = Annotated[Path, typer.Argument(metavar="MODEL.npz", help="What fit or merge wrote.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Columns = Annotated[list[str] | None, _text("The columns to use; by default all.", "A,B")]
Delimiter = Annotated[str | None, _text("By default comma, semicolon, tab or bar.")]
Decimal = Annotated[str | None, _text("The decimal mark, if it is a comma.")]
Header = Annotated[bool | None, typer.Option(help="Whether the first line has names.")]
Names = Annotated[list[str] | None, _text("Names for files that have no header.", "A,B")]
Skip = Annotated[int | None, _text("Lines to pass over at the start of each file.", "N")]
Encoding = Annotated[str | None, _text("utf-8 (the default), utf-16 or latin-1.")]
Quote = Annotated[str | None, _text("The mark around fields; empty for none.")]
Missing = Annotated[list[str] | None, _text("What means a missing value, such as NA.", "A,B")]


def _listed(texts: list[str] | None) -> list[str] | None:
    """The items of an option, which may be repeated."""
    return [item.strip() for item in ",".join(texts).split(",")] if texts else None


def _scan(files: list[str], given: dict[str, Any]) -> Any:
    """`given` has a command's options."""
    options = {name: given[name] for name in ("delimiter", "decimal", "skip", "encoding", "quote")}
    options |= {name: _listed(given.get(name)) for name in ("columns", "na_values", "text")}
    options["header"] = _listed(given["names"]) or given["header"]
    return fastmlsp.scan(files, **{name: x for name, x in options.items() if x is not None})


def _check_outputs(outputs: list[Path | None], inputs: Any) -> None:
    """Before the work, so that none is wasted."""
    taken = [Path(path).resolve() for path in inputs]
    for output in filter(None, outputs):
        target = writable(output)
        if any(
            x == target or (x.exists() and target.exists() and x.samefile(target)) for x in taken
        ):
            raise ValueError(f"{output} is also an input or the checkpoint; write to another file.")
        taken.append(target)


def _check_model_name(output: Path) -> None:
    """A slip, or a shell pattern after -o, would otherwise destroy a data file."""
    if output.suffix != ".npz":
        raise ValueError(f"The name of a saved model must end in .npz, got {output}.")


@app.command()
def fit(
    context: typer.Context,
    model: Annotated[str, typer.Argument(metavar="MODEL", help=", ".join(MODELS))],
    files: Files,
    output: Output,
    columns: Columns = None,
    target: Annotated[list[str] | None, _text("The column of labels, or the targets.", "Y")] = None,
    weights: Annotated[str | None, _text("The column of weights.", "W")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="An argument of the model; repeatable."),
    ] = None,
    checkpoint: Annotated[
        Path | None, _text("Keep progress here, and go on from it.", "FILE")
    ] = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    names: Names = None,
    skip: Skip = None,
    encoding: Encoding = None,
    na_values: Missing = None,
    quote: Quote = None,
    text: Annotated[list[str] | None, _text("Labels to read as text, not numbers.", "Y")] = None,
) -> None:
    """Fit a model to files, and save it."""
    estimator, source = build(model, settings or []), _scan(files, context.params)
    _check_outputs([checkpoint, output], source.paths)
    _check_model_name(output)
    if target is None and estimator.__sklearn_tags__().target_tags.required:
        raise ValueError(f"{model} needs --target, the column to predict.")
    named = ",".join(target) if target else None
    y = _listed(target) if named and "," in named and estimator._takes_numeric_y else named
    if checkpoint is None:
        estimator.fit(source, y, weights).save(output)
    else:
        fastmlsp.fit_with_checkpoint(estimator, source, y, weights, checkpoint=checkpoint).save(
            output
        )
        checkpoint.unlink()
    typer.echo(
        f"{output}: {estimator.n_samples_seen_:,} rows used, {estimator.n_omitted_:,} omitted"
    )


@app.command()
def apply(
    context: typer.Context,
    saved: Saved,
    files: Files,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv, .tsv or .parquet file.")],
    method: Annotated[str | None, _text("Such as pdf, transform or decision_function.")] = None,
    columns: Columns = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    names: Names = None,
    skip: Skip = None,
    encoding: Encoding = None,
    na_values: Missing = None,
    quote: Quote = None,
) -> None:
    """Write each row's log-density, projection or prediction."""
    from fastmlsp.cli import results

    source = _scan(files, context.params)
    _check_outputs([output], [saved, *source.paths])
    rows = results.write(fastmlsp.load(saved), source, method, output)
    typer.echo(f"{output}: {rows:,} rows")


@app.command()
def merge(
    saved: Annotated[
        list[Path], typer.Argument(metavar="MODEL.npz...", help="Earlier rows first.")
    ],
    output: Output,
) -> None:
    """Merge models that were fitted to different rows."""
    _check_outputs([output], saved)
    _check_model_name(output)
    if len({path.resolve() for path in saved}) < len(saved):
        raise ValueError("A model is given more than once, so its rows would count twice.")
    whole = fastmlsp.load(saved[0])
    for path in saved[1:]:
        whole.merge(fastmlsp.load(path))
    whole.save(output)
    typer.echo(f"{output}: {whole.n_samples_seen_:,} rows used, {whole.n_omitted_:,} omitted")


@app.command()
def show(
    saved: Saved,
    as_json: Annotated[bool, typer.Option("--json", help="Print all of it, as JSON.")] = False,
    plot: Annotated[Path | None, _text("Draw it to a .png, .svg or .pdf file.", "FILE")] = None,
) -> None:
    """Print a model's settings and what it has learned."""
    from fastmlsp.cli import describe

    _check_outputs([plot], [saved])
    model = fastmlsp.load(saved)
    description = describe.as_json(model) if as_json else describe.as_text(model)
    if plot is not None:
        describe.draw(model, plot)
    typer.echo(description)


@app.command()
def warmup() -> None:
    """Compile the kernels now, for an image or a cluster."""
    fastmlsp.warmup()
