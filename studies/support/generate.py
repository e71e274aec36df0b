"""Generates batches with transformers in this process, and marks prefill and decode for llem."""

import argparse
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

try:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM
except ImportError as error:
    raise SystemExit(f"{error}; install it with: pip install torch transformers") from None


class Phases:
    def __init__(self, device: str) -> None:
        self.device = device
        self.seconds: dict[str, float] = {}

    def mark(self, edge: str, name: str) -> float:
        # A GPU runs behind the code that feeds it.
        if self.device.startswith("cuda"):
            torch.cuda.synchronize(self.device)
        now = time.monotonic()
        with open(os.environ["LLEM_MARKS"], "a") as marks:
            marks.write(f"{edge} {name} {now}\n")
        return now

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        began = self.mark("begin", name)
        yield
        self.seconds[name] = self.seconds.get(name, 0.0) + self.mark("end", name) - began


def load(args: argparse.Namespace) -> Any:
    dtype = torch.float32 if args.device == "cpu" else torch.bfloat16
    models: Any = AutoModelForCausalLM
    if args.model:
        return models.from_pretrained(args.model, dtype=dtype).to(args.device).eval()
    with torch.device(args.device):
        config = AutoConfig.for_model(**json.loads(args.config.read_text()))
        return models.from_config(config, dtype=dtype).eval()


def step(model: Any, tokens: Any, cache: Any = None) -> tuple[Any, Any]:
    """One forward pass: the likeliest next token of each sequence, and the cache to go on from."""
    output = model(input_ids=tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
    return output.logits.argmax(-1), output.past_key_values


def decode(model: Any, tokens: Any, cache: Any, steps: int) -> None:
    for _ in range(steps):
        tokens, cache = step(model, tokens, cache)


def measure(args: argparse.Namespace) -> dict[str, float]:
    phase = Phases(args.device)
    torch.manual_seed(0)
    with phase("startup"):
        model = load(args)
    shape = (args.repeats + 1, args.batch, args.input_tokens)
    rehearsal, *batches = torch.randint(model.config.vocab_size, shape, device=args.device)
    with phase("warmup"):
        decode(model, *step(model, rehearsal), steps=2)
    with phase("measure"):
        for prompts in batches:
            with phase("prefill"):
                first_tokens, cache = step(model, prompts)
            with phase("decode"):
                decode(model, first_tokens, cache, args.output_tokens - 1)
            del cache
    requests = args.repeats * args.batch
    return {
        "requests": requests,
        "input_tokens": requests * args.input_tokens,
        "output_tokens": requests * args.output_tokens,
        "output_tokens_per_second": requests * args.output_tokens / phase.seconds["measure"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", help="a name on the Hugging Face Hub, or a folder")
    source.add_argument("--config", type=Path, help="a JSON config, for a model with random weights")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    for count in ["--batch", "--input-tokens", "--output-tokens", "--repeats"]:
        parser.add_argument(count, type=int, required=True)
    args = parser.parse_args()
    if args.device.startswith("cuda") and not torch.cuda.is_available():
        raise SystemExit("torch sees no GPU: install a CUDA build of it, or run batch-size.ncl instead")
    with torch.inference_mode():
        Path(os.environ["LLEM_METRICS"]).write_text(json.dumps(measure(args)))


if __name__ == "__main__":
    main()
