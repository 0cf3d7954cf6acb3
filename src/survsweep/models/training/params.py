"""The networks' hyperparameters."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from survsweep.core.step import Params

OptimiserName = Literal["sgd", "rmsprop", "adagrad", "adadelta", "adam", "adamax", "nadam"]
Activation = Literal["softsign", "relu", "tanh", "sigmoid", "selu"]
DropoutRate = Annotated[float, Field(ge=0, lt=1)]


class TrainingParams(Params):
    """The optimiser's settings. The loss gains l1 * sum(|w|) + l2 * sum(w^2) over the penalised weights."""

    optimiser: OptimiserName
    learning_rate: PositiveFloat
    epochs: PositiveInt
    l1: NonNegativeFloat = 0
    l2: NonNegativeFloat = 0


class AutoencoderParams(TrainingParams):
    """An autoencoder whose code has `units` values. `dropout` applies to the input and to the code."""

    units: PositiveInt
    hidden_layers: Literal[1, 3] = 1
    hidden_units: PositiveInt = 100
    """The width on each side of the code, with 3 hidden layers."""
    activation: Activation
    dropout: DropoutRate
    batch_size: PositiveInt


class RiskNetParams(TrainingParams):
    """A Cox network. Early stopping ends it after `patience` epochs without a lower validation loss."""

    hidden_layers: Literal[0, 1, 2]
    units_1: PositiveInt
    units_2: PositiveInt
    dropout_1: DropoutRate
    dropout_2: DropoutRate
    activation: Activation
    batch_size: Annotated[int, Field(ge=2)]
    patience: PositiveInt
    stopping_share: Annotated[float, Field(ge=0, le=0.5)]
    """The fraction of the training patients that is held out for early stopping; 0 trains all epochs."""
    dropout_position: Literal["before", "after"] = "after"
    """Whether dropout applies to each hidden layer's input, as in SAEsurv-net, or to its output."""

    @property
    def hidden(self) -> list[tuple[int, float]]:
        """The width and dropout rate of each hidden layer."""
        return [(self.units_1, self.dropout_1), (self.units_2, self.dropout_2)][: self.hidden_layers]
