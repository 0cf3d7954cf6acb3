"""Finds the YAML files: the built-in ones and the user's."""

from pathlib import Path

from survsweep.core.errors import InputError, suggest_name

# A wheel contains the checkout's top-level conf/ and sweeps/ inside the package.
_WHEEL_DIRECTORY = Path(__file__).parents[1] / "shipped"
_SHIPPED_DIRECTORY = _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else Path(__file__).parents[3]
CONFIG_DIRECTORY = _SHIPPED_DIRECTORY / "conf"


def list_config_files(group: str, directory: Path = CONFIG_DIRECTORY) -> dict[str, Path]:
    """Return the YAML files of the config group `group` in `directory`, by name."""
    return {file.stem: file for file in sorted((directory / group).glob("*.yaml"))}


def find_recipe(recipe: str | Path) -> Path:
    """Return the file of `recipe`: a path, or a name in the working directory's sweeps/ or the built-in one."""
    if Path(recipe).is_file():
        return Path(recipe)
    recipes = list_config_files("sweeps", _SHIPPED_DIRECTORY) | list_config_files("sweeps", Path())
    if (name := str(recipe).removesuffix(".yaml")) not in recipes:
        raise InputError(f"'{recipe}' is neither a file nor a recipe's name. {suggest_name(name, recipes)}")
    return recipes[name]
