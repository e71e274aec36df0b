"""Reports `accuracy`: the share of an attempt's saved responses that hold the expected answer."""

import argparse
import csv
import json
import os
import re
from pathlib import Path


def is_right(response: str, answer: str) -> bool:
    """`answer` may list alternatives, as in `8|eight`."""
    return re.search(rf"\b(?:{answer})\b", response, re.IGNORECASE) is not None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("facts", type=Path, help="a CSV file with the columns prompt and answer")
    with parser.parse_args().facts.open(encoding="utf-8-sig", newline="") as facts:
        answers = {row["prompt"]: row["answer"] for row in csv.DictReader(facts)}
    with Path(os.environ["LLEM_NODE_DIR"], "responses.jsonl").open(encoding="utf-8") as lines:
        responses = [json.loads(line) for line in lines]
    right = sum(is_right(each["response"], answers[each["prompt"]]) for each in responses)
    Path(os.environ["LLEM_METRICS"]).write_text(json.dumps({"accuracy": right / len(responses)}))


if __name__ == "__main__":
    main()
