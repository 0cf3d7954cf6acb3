"""A model as a sequence of steps, before and after fitting."""

from dataclasses import dataclass

from survsweep.core.step import Params, Patients, Step


@dataclass(frozen=True)
class StepPlan:
    """A step with its hyperparameters, not yet fitted."""

    name: str
    step_type: type[Step]
    params: Params
    block: str = ""
    sees_test: bool = False
    """Whether the held-out patients are appended to its training set, which makes the model an oracle."""


@dataclass(frozen=True)
class Pipeline:
    """Fitted steps by name, in order."""

    steps: dict[str, Step]

    @property
    def last(self) -> Step:
        return next(reversed(self.steps.values()))

    def transform(self, patients: Patients) -> Patients:
        """Apply every step to `patients`, with their outcome removed."""
        patients = patients.drop_outcome()
        for step in self.steps.values():
            patients = step.transform(patients)
        return patients
