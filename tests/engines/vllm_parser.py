"""Has vLLM's own parsers read command lines and request bodies, and prints what they made of each.

Reads a JSON object with the lists `command_lines` and `bodies` from the file that is named.
"""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.completion.protocol import CompletionRequest
from vllm.utils.argparse_utils import FlexibleArgumentParser

parser = FlexibleArgumentParser()
serve = ServeSubcommand()
serve.subparser_init(parser.add_subparsers(dest="subparser"))


def read_command_line(words: list[str]) -> dict[str, Any] | None:
    try:
        args = parser.parse_args(words)
    except SystemExit:
        return None
    serve.validate(args)
    return {name: getattr(args, name) for name in ["model_tag", "host", "enable_prefix_caching"]}


def unknown_fields(body: dict[str, Any]) -> list[str]:
    """vLLM only logs a field that it does not know, so a misspelt one would do nothing."""
    model = ChatCompletionRequest if "messages" in body else CompletionRequest
    try:
        request = model.model_validate(body)
    except ValidationError as error:
        return [str(error)]
    return [*request.model_extra, *request.stream_options.model_extra]


given = json.loads(Path(sys.argv[1]).read_text())
read = {
    "command_lines": [read_command_line(words) for words in given["command_lines"]],
    "bodies": [unknown_fields(body) for body in given["bodies"]],
}
Path(sys.argv[2]).write_text(json.dumps(read))
