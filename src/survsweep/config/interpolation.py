"""OmegaConf's `${...}` interpolations: telling them from literal text, and resolving them within limits."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from survsweep.config.yaml_files import MAX_DEPTH
from survsweep.core.errors import InputError

MAX_REFERENCE_COUNT = 1000
MAX_CHARACTER_COUNT = 100_000
"""Both limits apply to all interpolations together, counting each time that a value is substituted."""

_RESOLVERS = ("oc.env", "now")
"""Others may evaluate code or create further interpolations, and the calling program may have registered any."""
_LABEL_KEYS = ("name", "description", "tuned_on")
_UNESCAPED_OPENING = re.compile(r"(?<!\\)(?:\\\\)*\$\{")
_REFERENCE = re.compile(r"\$\{\s*([^${}:\s]*)\s*(.?)")

type KeyPath = tuple[str | int, ...]


def escape_text(text: str) -> str:
    """Return the string that OmegaConf resolves to `text`."""
    return re.sub(r"(?<!\\)(\\*)\$\{", r"\1\1\\${", text)


def escape_unless_interpolation(text: str, keys: Collection[str]) -> str:
    """Escape `text`, unless each `${` in it calls a resolver or refers to one of the top-level `keys`."""
    is_interpolation = all(
        re.fullmatch(r"oc\.\w+|now|hydra|env", name) if end == ":" else re.split(r"[.\[]", name)[0] in ("", *keys)
        for name, end in _REFERENCE.findall(text)
    )
    return text if is_interpolation and not re.search(r"\$\{(\}|[^}]*$)", text) else escape_text(text)


def find_referenced_keys(value: Any) -> set[str]:
    """Return the top-level keys to which the interpolations in `value` refer."""
    return {re.split(r"[.\[]", name.lstrip("."))[0] for name, _ in _REFERENCE.findall(repr(value))}


def resolve_interpolations(settings: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """Return the values of the top-level `keys` of `settings`, with their interpolations resolved.

    Raises:
        InputError: If an interpolation is invalid, circular or too large, calls an unsupported resolver, or puts an
            environment variable into a model's or dataset's label.
    """
    resolved = {key: settings[key] for key in keys}
    if unresolved_keys := [key for key, value in resolved.items() if "${" in repr(value)]:
        validator = _InterpolationValidator(settings)
        for key in unresolved_keys:
            validator.check_value(settings[key], (key,), ())
        try:
            config = OmegaConf.create(settings)
            for key in unresolved_keys:
                value = config[key]
                resolved[key] = OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
        except OmegaConfBaseException as error:
            raise InputError(f"Cannot resolve {error.full_key}: {str(error).splitlines()[0]}") from None
    return resolved


class _InterpolationValidator:
    """Follows every reference before OmegaConf does, since its resolution has no limits and can be exponential."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._reference_count = self._character_count = 0

    def check_value(self, value: Any, path: KeyPath, referrers: tuple[KeyPath, ...]) -> None:
        """Check `value`, which is at `path` and is reached through the interpolations at `referrers`."""
        origin = (*referrers, path)[0]
        key = ".".join(map(str, origin))
        if referrers:
            self._character_count += len(value) if isinstance(value, str) else 10
        if self._character_count > MAX_CHARACTER_COUNT or self._reference_count > MAX_REFERENCE_COUNT:
            raise InputError(
                f"{key}: interpolations expand past the limit of {MAX_REFERENCE_COUNT:,} references or "
                f"{MAX_CHARACTER_COUNT:,} characters."
            )
        if isinstance(value, dict | list):
            for child, item in value.items() if isinstance(value, dict) else enumerate(value):
                self.check_value(item, (*path, child), referrers)
        elif isinstance(value, str) and (opening := _UNESCAPED_OPENING.search(value)):
            if path in referrers or len(referrers) > MAX_DEPTH:
                raise InputError(f"{key}: its interpolation is circular, or deeper than {MAX_DEPTH} levels.")
            # A backslash does not escape `${` in a resolver's arguments, so every later one counts.
            for name, end in _REFERENCE.findall(value, opening.start()):
                self._reference_count += 1
                if end == "}":
                    self.check_value(*self._find_node(name, path, key), (*referrers, path))
                elif end != ":" or name not in _RESOLVERS:
                    raise InputError(
                        f"{key}: the interpolation '${{{name}{end}' is not supported. Use ${{KEY}}, ${{oc.env:NAME}} "
                        "or ${now:FORMAT}, or write \\${ for literal text."
                    )
                elif name == "oc.env" and origin[0] in ("model", "dataset") and origin[-1] in _LABEL_KEYS:
                    raise InputError(f"{key} cannot use oc.env, since it is copied to MLflow and to exports.")
            self.check_value(None, path, referrers)  # the limits, after the last reference

    def _find_node(self, reference: str, referrer: KeyPath, key: str) -> tuple[Any, KeyPath]:
        """Return the value and path of `reference`, or of the first interpolation on the way to it."""
        dot_count = len(reference) - len(reference.lstrip("."))
        node: Any = self._settings
        path: KeyPath = ()
        try:
            for part in [*referrer[:-dot_count], *re.findall(r"[^.\[\]]+", reference)]:
                if not isinstance(node, str):
                    path = (*path, int(part) if isinstance(node, list) else part)
                    node = node[path[-1]]
        except LookupError, TypeError, ValueError:
            raise InputError(
                f"{key}: ${{{reference}}} refers to no setting. For an environment variable, write "
                f"${{oc.env:{reference}}}. For literal text, write \\${{."
            ) from None
        return node, path
