import inspect
import pkgutil
from importlib import import_module

from survsweep import models, preprocess
from survsweep.core.registry import STEP_CLASSES, find_step, get_step_id
from survsweep.core.step import Step


def test_every_step_id_resolves_to_a_class_with_that_id():
    assert [get_step_id(find_step(step_id)) for step_id in STEP_CLASSES] == list(STEP_CLASSES)


def test_every_built_in_step_has_an_id():
    names = [
        module.name
        for package in (models, preprocess)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]
    steps = {
        value
        for name in names
        for value in vars(import_module(name)).values()
        if inspect.isclass(value) and issubclass(value, Step) and not inspect.isabstract(value)
    }
    registered = set(map(find_step, STEP_CLASSES))
    assert registered <= steps
    # Base classes need no ID: those with built-in subclasses, and the adapters that plugins subclass.
    for step in steps - registered:
        has_fit = {"fit", "fit_many"} & vars(step).keys()
        assert (step.__subclasses__() and not has_fit) or ".adapters." in step.__module__, step
