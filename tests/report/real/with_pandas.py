"""Reads the exports of the folder `run` with pandas's defaults. Usage: with_pandas.py LLEM."""

import sys

import pandas as pd
from numpy.testing import assert_allclose
from pandas.api.types import is_bool_dtype, is_float_dtype, is_integer_dtype
from reports import as_frame, as_json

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
