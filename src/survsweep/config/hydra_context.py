"""Calls Hydra's `compose` on conf/, isolated from the Hydra state of the calling program."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from hydra.version import VersionBase
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from survsweep.config.locations import CONFIG_DIRECTORY
from survsweep.config.overrides import map_strings
from survsweep.core.errors import InputError

_LOCK = Lock()
_UNUSED_GROUPS = ("help", "hydra_help", "job_logging", "hydra_logging", "output")
"""Hydra's own config groups, whose loading would take much of each call."""
_MASKED_OPENING = "\ue000{"
"""Replaces `${` during composition. Hydra resolves interpolations as it merges, before their limits are checked."""


def compose_config(defaults: Sequence[str], configs: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Return the config that Hydra composes, with its interpolations unresolved.

    Args:
        defaults: The primary config's defaults list.
        configs: Configs in addition to the files in conf/, by `name` or `group/name`.
        overrides: Overrides in Hydra's syntax, without sweeps.
    """
    overrides = [*(f"~hydra/{group}" for group in _UNUSED_GROUPS), *overrides]
    try:
        with _LOCK, _isolate_hydra():
            for path, config in {"primary": {"defaults": [*defaults, "_self_"]}, **configs}.items():
                group, _, name = path.rpartition("/")
                ConfigStore.instance().store(name, map_strings(config, _mask_interpolations), group or None)
            composed = OmegaConf.to_container(compose("primary", list(map(_mask_interpolations, overrides))))
    except (HydraException, OmegaConfBaseException, RecursionError) as error:
        raise InputError(f"The configs cannot be composed: {' '.join(str(error).splitlines()[:2])}") from None
    return map_strings(composed, lambda text: text.replace(_MASKED_OPENING, "${"))


def _mask_interpolations(text: str) -> str:
    return text.replace("${", _MASKED_OPENING)


@contextmanager
def _isolate_hydra() -> Iterator[None]:
    """Hydra keeps its state in singletons, and `initialize_config_dir` raises if they are in use."""
    Plugins.instance()  # discovery stores Hydra's own configs, once for the process
    store = ConfigStore.instance()
    with ExitStack() as stack:
        for singleton, attribute, value in (
            (GlobalHydra.instance(), "hydra", None),
            (VersionBase.instance(), "version_base", None),
            (JobRuntime(), "conf", OmegaConf.create()),
            (store, "repo", {"hydra": store.repo["hydra"]}),
        ):
            stack.callback(setattr, singleton, attribute, getattr(singleton, attribute))
            setattr(singleton, attribute, value)
        initialize_config_dir(str(CONFIG_DIRECTORY), version_base=None)
        yield
