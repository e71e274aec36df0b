"""Computes each statistic of a report again, from its runs alone.

Usage: against_scipy.py LLEM METRIC pooled|welch, beside the folders `run` and `after`.
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from reports import as_frame, as_json
from scipy import linalg, optimize, special, stats

LLEM, METRIC, METHOD = sys.argv[1:]


@dataclass
class Estimate:
    value: float
    error: float
    freedom: float


class Regression:
    """Ordinary least squares on the whole design matrix, which llem never builds."""

    def __init__(self, runs: pd.DataFrame, factors: list[str], covariates: tuple[str, ...] = ()) -> None:
        dummies = [pd.get_dummies(runs[factor], prefix=factor, dtype=float) for factor in factors]
        design = pd.concat([*dummies, runs[list(covariates)]], axis=1)
        self.columns = list(design.columns)
        matrix = design.to_numpy()
        self.coefficients, _, rank, _ = linalg.lstsq(matrix, runs.y, cond=1e-10)
        self.squares = float(((runs.y - matrix @ self.coefficients) ** 2).sum())
        self.freedom = len(runs) - rank
        self.covariance = linalg.pinv(matrix.T @ matrix, rtol=1e-12) * self.squares / self.freedom

    def contrast(self, weights: dict[str, float]) -> Estimate:
        assert set(weights) <= set(self.columns)
        vector = np.array([weights.get(column, 0.0) for column in self.columns])
        return Estimate(vector @ self.coefficients, np.sqrt(vector @ self.covariance @ vector), self.freedom)


def load(folder: str) -> pd.DataFrame:
    runs = as_frame(LLEM, "report", folder, "--runs")
    runs["position"] = runs.started_at.rank()
    runs = runs[runs.status == "completed"].copy()
    runs["y"] = np.log(runs[METRIC]) if (runs[METRIC] > 0).all() else runs[METRIC]
    return runs


def welch(sample: pd.Series, reference: pd.Series) -> Estimate:
    test = stats.ttest_ind(sample, reference, equal_var=False)
    difference = sample.mean() - reference.mean()
    return Estimate(difference, difference / test.statistic, test.df)


def moderated(runs: pd.DataFrame, sample: str, reference: str) -> Estimate:
    groups = runs.groupby("side").y
    half = (groups.size() - 1) / 2
    logs = (
        np.log(groups.var().clip(lower=1e-5 * groups.var().median())) - special.digamma(half) + np.log(half)
    )
    excess = logs.var() - special.polygamma(1, half).mean()
    prior = min(optimize.brentq(lambda x: special.polygamma(1, x) - excess, 1e-3, 1e3), len(half) / 16)
    typical = np.exp(logs.mean() + special.digamma(prior) - np.log(prior))
    parts = ((groups.var() * half + typical * prior) / (half + prior) / groups.size())[[sample, reference]]
    freedom = parts.sum() ** 2 / (parts**2 / (2 * (half + prior))).sum()
    return Estimate(groups.mean()[sample] - groups.mean()[reference], np.sqrt(parts.sum()), freedom)


def check(found: dict[str, Any], estimate: Estimate, alpha: float, family: int) -> None:
    restore = np.exp if found["scale"] == "ratio" else np.asarray
    interval = stats.t.interval(1 - alpha / family, estimate.freedom, estimate.value, estimate.error)
    p_value = min(1, 2 * family * stats.t.sf(abs(estimate.value) / estimate.error, estimate.freedom))
    assert_allclose([found["value"], *found["ci95"]], restore([estimate.value, *interval]), rtol=1e-7)
    assert_allclose(found["p_value"], p_value, rtol=1e-6)


def check_summaries(report: Any, runs: pd.DataFrame, alpha: float) -> None:
    for experiment in report["experiments"]:
        assert len(experiment["metrics"]) == 4
        for metric, found in experiment["metrics"].items():
            values = runs[runs.name == experiment["name"]][metric]
            interval = stats.t.interval(1 - alpha, len(values) - 1, values.mean(), stats.sem(values))
            expected = [len(values), stats.tmean(values), stats.tstd(values), np.median(values), *interval]
            figures = [found["n"], found["mean"], found["stddev"], found["median"], *found["ci95"]]
            assert_allclose(figures, expected, rtol=1e-9)


def check_comparisons(report: Any, runs: pd.DataFrame, alpha: float, role: str, family: int) -> None:
    reference = report["experiments"][report["answer"]["groups"][0][role]]["name"]
    assert report["answer"]["unpooled"] == (0 if METHOD == "pooled" else len(report["experiments"]))
    model = Regression(runs, ["name", "cycle", "device"])
    for experiment in report["experiments"]:
        name = experiment["name"]
        if name == reference:
            continue
        if METHOD == "pooled":
            estimate = model.contrast({f"name_{name}": 1, f"name_{reference}": -1})
        else:
            estimate = welch(runs.y[runs.name == name], runs.y[runs.name == reference])
        check(experiment["comparison"], estimate, alpha, family)


def check_effects(report: Any, runs: pd.DataFrame, alpha: float) -> None:
    model = Regression(runs, ["name", "cycle", "device"])
    assert len(report["effects"]) == 2
    for effect in report["effects"]:
        for level in effect["levels"]:
            weights: dict[str, float] = {}
            for value, sign in [(level["value"], 1), (effect["reference"], -1)]:
                names = runs.name[runs[effect["param"]] == value].unique()
                weights |= {f"name_{name}": sign / len(names) for name in names}
            check(level["comparison"], model.contrast(weights), alpha, len(effect["levels"]))


def check_drift(report: Any, runs: pd.DataFrame) -> None:
    span = runs.groupby("name").position.agg(np.ptp).mean()
    for key, covariate, units in [("order", "position", span), ("per_celsius", "start_celsius", 1)]:
        slope = Regression(runs, ["name", "device"], (covariate,)).contrast({covariate: units})
        check(report["drift"][key], slope, 0.05, 2)


def check_places(found: Any, runs: pd.DataFrame, factor: str) -> None:
    full, reduced = Regression(runs, ["name", "cycle", factor]), Regression(runs, ["name", "cycle"])
    places = runs[factor].unique()
    ratio = (reduced.squares - full.squares) / (len(places) - 1) / (full.squares / full.freedom)
    assert_allclose(found["p_value"], stats.f.sf(ratio, len(places) - 1, full.freedom), rtol=1e-6)
    assert len(found["effects"]) == len(places)
    for effect in found["effects"]:
        weights = {f"{factor}_{place}": effect["name"].endswith(place) - 1 / len(places) for place in places}
        check(effect["comparison"], full.contrast(weights), 0.05, len(places))


def check_front(report: Any, runs: pd.DataFrame) -> None:
    (front,) = report["pareto"]
    means = runs.groupby("name", sort=False)[[METRIC, front["against"]]].mean().to_numpy()
    assert sorted(front["front"]) == [
        at for at, own in enumerate(means) if not (means < own).all(axis=1).any()
    ]


def check_compare(runs: pd.DataFrame, alpha: float) -> None:
    after = load("after")
    both = pd.concat([runs.assign(side="a" + runs.name), after.assign(side="b" + after.name)])
    model = Regression(both.reset_index(), ["side"])
    experiments = as_json(LLEM, "compare", "run", "after", "--metric", METRIC)["experiments"]
    for experiment in experiments:
        name = experiment["name"]
        if METHOD == "pooled":
            estimate = model.contrast({f"side_b{name}": 1, f"side_a{name}": -1})
        else:
            estimate = moderated(both, f"b{name}", f"a{name}")
        check(experiment["comparison"], estimate, alpha, len(experiments))


def main() -> None:
    runs, question = load("run"), ["report", "run", "--metric", METRIC]
    report = as_json(LLEM, *question)
    alpha, count = 0.025 if report["until"] else 0.05, len(report["experiments"])
    check_summaries(report, runs, alpha)
    check_comparisons(report, runs, alpha, "best", count * (count - 1) // 2)
    check_comparisons(
        as_json(LLEM, *question, "--baseline", "kind=y n=2"), runs, alpha, "baseline", count - 1
    )
    if METHOD == "pooled":
        check_effects(report, runs, alpha)
    check_drift(report, runs)
    check_places(report["devices"], runs, "device")
    check_places(report["hosts"], runs, "host")
    check_front(report, runs)
    check_compare(runs, alpha)


main()
