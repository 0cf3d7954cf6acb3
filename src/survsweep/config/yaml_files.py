"""Reads a YAML file of settings, within limits on its size."""

from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from survsweep.core.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_NODE_COUNT = 50_000
"""Keys and values, counted with every alias expanded."""


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in the file, with its interpolations unresolved."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a YAML file. Is it a recipe?")
        _check_structure(path)
        content: Any = OmegaConf.to_container(OmegaConf.load(path))
    except (OSError, UnicodeError, RecursionError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise InputError(f"{path} can't be read as YAML: {' '.join(str(error).split())[:300]}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold settings as 'key: value' lines.")
    return content


def _check_structure(path: Path) -> None:
    """Measure the expanded document from the parser's events, since building it is recursive and can be exponential."""
    # An open collection is [anchor, node count at its start, height]. An anchor maps to (node count, height).
    stack: list[list[Any]] = [[None, 0, 0]]
    anchors: dict[str | None, tuple[int, int]] = {}
    node_count = 0
    for event in yaml.parse(path.read_bytes()):
        location, height = f"{path}, line {getattr(event.start_mark, 'line', 0) + 1}", 0
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append([event.anchor, node_count, 0])
            node_count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count, height = stack.pop()
            anchors[anchor] = node_count - start_count, (height := height + 1)
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _, _ in stack):
                raise InputError(f"{location}: the alias *{event.anchor} is inside its own anchor. Remove it.")
            alias_count, height = anchors.get(event.anchor, (1, 0))
            node_count += alias_count
        else:
            node_count += 1
        stack[-1][2] = max(stack[-1][2], height)
        if len(stack) - 1 + height > MAX_DEPTH:
            raise InputError(f"{location}: settings are nested deeper than the limit of {MAX_DEPTH} levels.")
        if node_count > MAX_NODE_COUNT:
            raise InputError(
                f"{location}: with its aliases expanded, it is over the limit of {MAX_NODE_COUNT:,} nodes."
            )
