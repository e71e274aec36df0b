"""Runs llem in the current folder and reads what it prints."""

import io
import json
import subprocess
from typing import Any

import pandas as pd


def printed(llem: str, *args: str) -> str:
    return subprocess.run([llem, *args], check=True, capture_output=True, text=True).stdout


def as_json(llem: str, *args: str) -> Any:
    return json.loads(printed(llem, *args, "--format", "json"))


def as_frame(llem: str, *args: str) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(printed(llem, *args, "--format", "csv")))
