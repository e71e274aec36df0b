"""Reads the exports of the folder `run` with pandas's defaults. Usage: with_pandas.py LLEM."""

import sys

import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from pandas.api.types import is_bool_dtype, is_float_dtype, is_integer_dtype
from reports import as_frame, as_json, printed

(LLEM,) = sys.argv[1:]
experiments, runs = as_frame(LLEM, "report", "run"), as_frame(LLEM, "report", "run", "--runs")
nested = pd.json_normalize(as_json(LLEM, "report", "run")["experiments"])

assert list(runs.columns[:4]) == ["id", "name", "cycle", "status"]
assert runs.id.is_unique and len(runs) == experiments.runs.sum() and len(nested) == len(experiments)
assert is_integer_dtype(runs.cycle) and is_integer_dtype(experiments.wall_seconds_n)
assert is_float_dtype(runs.wall_seconds) and is_float_dtype(experiments.ratio_ci95_low)
assert is_bool_dtype(runs.excluded) and is_bool_dtype(experiments.simulated)
assert pd.to_datetime(runs.started_at).notna().all()
# pandas would rename a repeated column like this.
assert not any(column.endswith(".1") for column in [*runs.columns, *experiments.columns])

completed = runs[runs.status == "completed"].groupby("name").wall_seconds
assert_allclose(completed.mean()[experiments.name], experiments.wall_seconds_mean, rtol=1e-12)
assert_allclose(nested["metrics.wall_seconds.mean"], experiments.wall_seconds_mean, rtol=1e-12)


def as_parquet(*args: str) -> pd.DataFrame:
    printed(LLEM, "report", "run", "--output", "report.parquet", *args)
    return pd.read_parquet("report.parquet")


typed_experiments, typed_runs = as_parquet(), as_parquet("--runs")
for typed, text in [(typed_experiments, experiments), (typed_runs, runs)]:
    assert len(typed.columns) == len(text.columns)
    for own, other in zip(typed.columns, text.columns, strict=True):
        if is_float_dtype(text[other]) and text[other].notna().any():
            assert is_float_dtype(typed[own]), own
            assert_allclose(typed[own], text[other], rtol=1e-12)

# Parquet holds text as it is, and every digit.
assert list(typed_experiments.name) == list(nested.name)
assert_array_equal(typed_experiments.wall_seconds_mean, nested["metrics.wall_seconds.mean"])
assert is_integer_dtype(typed_runs.cycle) and is_bool_dtype(typed_runs.excluded)
assert list(typed_runs.started_at) == list(pd.to_datetime(runs.started_at))
assert list(typed_runs.error.isna()) == list(runs.status != "failed")
assert any("simulated" in caveat for caveat in typed_runs.attrs["caveats"]) == typed_runs.simulated.all()
