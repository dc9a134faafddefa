"""The declarations of a model, its training and the built-in architectures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    PlainValidator,
    SerializeAsAny,
    StrictBool,
    TypeAdapter,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from studyrunner.spec.fields import (
    CodeFile,
    DataFile,
    Invalid,
    Number,
    Spec,
    Text,
    Texts,
    Whole,
    number,
    one_or_more,
    option,
)
from studyrunner.spec.files import LiveModule
from studyrunner.spec.plugins import Plugin
from studyrunner.spec.sites import Site
from studyrunner.spec.systems import System

Activation = Literal["gelu", "gelu_tanh", "silu", "relu", "tanh"]


@dataclass(frozen=True)
class Forecast:
    """How a forecaster predicts: from a whole window only, and for `horizon` steps at once.

    With `quantiles`, it gives those levels of each feature, and its median counts as its prediction.
    A `univariate` one takes each feature as a series of its own. With `any_length`, a window may be
    shorter than the context.
    """

    horizon: int = 1
    quantiles: tuple[float, ...] = ()
    univariate: bool = False
    any_length: bool = False

    def __post_init__(self) -> None:
        if self.horizon < 1:
            raise Invalid(f"a forecast's horizon must be at least 1, not {self.horizon}")
        if self.quantiles and not (0.5 in self.quantiles and all(0 < q < 1 for q in self.quantiles)):
            raise Invalid("a forecast's quantiles must lie between 0 and 1, and include the median, 0.5")


class Architecture(Plugin):
    """A kind of network. Its module has `build(options, features, outputs, context)`."""

    group: ClassVar[str] = "architectures"
    freezes: ClassVar[bool] = False  # whether it has an equivalent linear map
    pretrained: ClassVar[bool] = False  # whether `build` loads weights, which are then not trained or stored
    attends: ClassVar[bool] = False  # whether it gives its attention weights to `run.attended`
    differentiable: ClassVar[bool] = True  # whether its outputs have a derivative by its inputs

    def site_names(self) -> list[str]:
        """The places where analyses can read and write hidden states, in the order of the computation.
        Give a `Site` in place of a name to say more about one."""
        return []

    def forecast(self) -> Forecast | None:
        """How it predicts, if that is not the next step after every position."""
        return None

    @property
    def native(self) -> bool:
        """Whether all of its code is studyrunner's, which is tested to be causal and draws its weights from the seed."""
        return type(self) in (Transformer, StateSpace, MLP, GRU, LSTM, RNN)

    def steady(self, device: str) -> bool:
        """Whether each training step runs the same operations and draws nothing, so that it can be replayed."""
        # The CPU's LSTM is one fused kernel already, with a workspace that a recording cannot see.
        return self.native and (type(self) is not LSTM or device == "cuda")

    def stacks(self) -> bool:
        """Whether several networks of it can run as one, under torch.vmap."""
        return type(self) in (Transformer, StateSpace, MLP)

    def size(self, tokens: int) -> float:
        """About how many multiplications a token takes, to rank and interpolate costs."""
        return 1.0


class Residual(Architecture):
    """Pre-norm blocks that each add to a residual stream: a layer that mixes positions, and then an MLP."""

    freezes = True

    layers: Whole = option(2, "Blocks, each with its MLP.", ge=1, le=128)
    width: Whole = option(32, "The residual stream's size. The MLPs are four times as wide.", ge=1, le=8192)
    norm: Literal["layer", "none"] = option("layer", "LayerNorm before each part and at the end, or none.")
    bias: StrictBool = option(True, "Whether linear layers and norms have biases.")
    activation: Activation = option("gelu", "The MLPs' nonlinearity.")
    mlp: StrictBool = option(True, "Whether the blocks have MLPs.")

    def mixing_sites(self, layer: int) -> list[Site]:
        """The sites of the part of this block that mixes positions."""
        raise NotImplementedError

    def site_names(self) -> list[str]:
        sites = ["embed"]
        for layer in range(self.layers):
            sites += self.mixing_sites(layer)
            if self.mlp:
                sites += [
                    Site(f"{layer}.mlp_hidden", "neurons"),
                    Site(f"{layer}.mlp", "branch"),
                    Site(f"{layer}.mlp_resid"),
                ]
        return [*sites, "final"]


class Transformer(Residual, name="transformer"):
    """A causal pre-norm transformer."""

    implementation = "studyrunner.models.architectures.transformer"
    attends = True

    heads: Whole = option(1, "Attention heads.", ge=1)
    attention: Literal["softmax", "linear"] = option(
        "softmax", "A softmax of the products of queries and keys, or those products themselves."
    )
    positions: Literal["learned", "rotary", "none"] = option(
        "learned", "Add a learned vector for each position, rotate queries and keys by theirs, or neither."
    )
    init: Literal["gpt2", "torch"] = option(
        "torch", "N(0, 0.02) with scaled residual projections, or torch's default with positions at zero."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % self.heads:
            raise Invalid(f"must divide the width, {self.width}", "heads")
        if self.positions == "rotary" and (size := self.width // self.heads) % 2:
            raise Invalid(
                f"rotary positions turn units in pairs, so width / heads must be even, not {size}",
                "positions",
            )
        return self

    def mixing_sites(self, layer: int) -> list[Site]:
        heads = [Site(f"{layer}.head.{head}", "head") for head in range(self.heads)]
        return [*heads, Site(f"{layer}.attn", "branch"), Site(f"{layer}.attn_resid")]

    def size(self, tokens: int) -> float:
        matrices = 12 if self.mlp else 4
        return self.layers * (matrices * self.width**2 + (2 * self.width + 60) * tokens + 200 * self.width)


class StateSpace(Residual, name="ssm"):
    """A diagonal state-space model: each block has a linear recurrence with complex poles in place of attention."""

    implementation = "studyrunner.models.architectures.state_space"

    states: Whole | None = option(None, "Complex states in each block. By default, the width.", ge=1, le=8192)

    def mixing_sites(self, layer: int) -> list[Site]:
        return [Site(f"{layer}.state", "neurons"), Site(f"{layer}.ssm", "branch"), Site(f"{layer}.ssm_resid")]

    def size(self, tokens: int) -> float:
        recurrence = (self.states or self.width) * (4 * self.width + 100 * tokens.bit_length())
        return self.layers * (recurrence + (8 * self.width**2 if self.mlp else 0) + 200 * self.width)


class MLP(Architecture, name="mlp"):
    """A feed-forward network on the window of past steps, with zeros where the context is not yet full."""

    implementation = "studyrunner.models.architectures.mlp"
    freezes = True

    layers: Whole = option(3, "Hidden layers.", ge=1, le=128)
    width: Whole = option(64, "Units in each.", ge=1, le=8192)
    bias: StrictBool = option(True, "Whether layers have biases.")
    activation: Activation = option("gelu", "The nonlinearity.")

    def site_names(self) -> list[str]:
        return [*(f"{layer}.hidden" for layer in range(self.layers - 1)), "final"]

    def size(self, tokens: int) -> float:
        return self.width * (self.layers * self.width + tokens)


class GRU(Architecture, name="gru"):
    """A stack of gated recurrent units. A site after `embed` is a layer's output, so an edit there reaches the layers above it and not its own memory."""

    implementation = "studyrunner.models.architectures.recurrent"

    layers: Whole = option(2, "Recurrent layers.", ge=1, le=128)
    width: Whole = option(32, "Units in each.", ge=1, le=8192)

    def site_names(self) -> list[str]:
        return ["embed", *(f"{layer}.hidden" for layer in range(self.layers - 1)), "final"]

    def size(self, tokens: int) -> float:
        return self.layers * self.width * (8 * self.width + 1000)


class LSTM(GRU, name="lstm"):
    """A stack of long short-term memory layers."""


class RNN(GRU, name="rnn"):
    """A stack of plain recurrent layers: h = tanh(W h + U x + b)."""


def _live(value: Any) -> LiveModule:
    if not isinstance(value, LiveModule):
        raise ValueError(
            "give a torch.nn.Module, in a dict that you pass to studyrunner.run. A file takes build: file.py:function"
        )
    return value


Live = Annotated[LiveModule, PlainValidator(_live), PlainSerializer(str), WithJsonSchema({"type": "string"})]


class Python(Architecture, name="python"):
    """Your own torch module: from a file, which runs only with --trust-code, or given in Python."""

    implementation = "studyrunner.models.architectures.custom"
    model_config = ConfigDict(serialize_by_alias=True)  # the key `module` would hide the method of that name

    build: CodeFile | None = option(
        None,
        "file.py:function. It gets features, context and the options as keywords, and returns a module from (batch, time, features) to the same shape.",
    )
    live: Live | None = option(
        None, "In place of `build`, in a study that is a Python dict: the module itself.", alias="module"
    )
    options: dict[str, JsonValue] = option({}, "More keywords for the function.")
    sites: Texts | None = option(None, "Submodules whose outputs analyses can read and write.")
    files: list[DataFile] = option([], "Other files that the code reads, so that changing one runs it again.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.live and (self.build or self.options):
            raise Invalid("a live module takes no build or options", "module")
        if not (self.live or self.build):
            raise Invalid("needs build: file.py:function, or, in Python, the module itself as module")
        return self

    def site_names(self) -> list[str]:
        return self.sites or []


def _noise(value: Any) -> float | str:
    is_relative = isinstance(value, str) and value.strip().endswith("%")
    level = number(value.strip()[:-1] if is_relative else value)
    if level < 0:
        raise ValueError("must be at least 0")
    return f"{level:.15g}%" if is_relative and level else level


Noise = Annotated[float | str, BeforeValidator(_noise), WithJsonSchema({"type": ["number", "string"]})]


class Training(Spec):
    """How a model is fitted to predict the next observation."""

    optimizer: Literal["soap", "adamw"] = option("soap", "The optimiser.")
    lr: Number = option(5e-3, "The peak learning rate.", gt=0)
    schedule: Literal["linear", "cosine", "step", "constant"] = option(
        "linear", "Fall to zero over the last 70%, follow a cosine, drop tenfold halfway, or stay."
    )
    warmup: Whole = option(100, "Steps over which the rate rises; at most a fifth of all steps.", ge=0)
    batch: Whole | None = option(
        None, "Windows in a step. By default about 1,024 / context, from 16 to 256.", ge=1, le=1_000_000
    )
    steps: Whole = option(2000, "Optimiser steps.", ge=1, le=100_000_000)
    noise: Noise = option(
        0.0,
        "The deviation of Gaussian noise added to inputs only: in your units, or as in `10%`, of each feature's own deviation.",
    )
    supervise: Literal["all", "last"] = option("all", "Which positions of the context the loss covers.")
    stop_at: Number | None = option(
        None, "Stop early once the mean loss of a hundredth of the steps is this low.", gt=0
    )
    patience: Whole | None = option(
        None, "Stop early once that mean has not fallen by 1% in this many steps.", ge=1
    )
    clip: Number = option(1, "The largest gradient norm; 0 turns clipping off.", ge=0)
    weight_decay: Number = option(0, "Decoupled weight decay.", ge=0)
    snapshots: list[Annotated[Whole, Field(ge=0)]] = option(
        [],
        "Also keep the weights after these numbers of steps, for analyses with `snapshots: true`.",
        max_length=200,
    )

    @model_validator(mode="after")
    def _check_snapshots(self) -> Self:
        if (last := max(self.snapshots, default=0)) > self.steps:
            raise Invalid(f"asks for step {last}, and training has only {self.steps} steps", "snapshots")
        return self

    def noise_deviation(self, spread: np.ndarray) -> np.ndarray:
        """The noise on each feature in the user's units, given the features' deviations in the training split."""
        if isinstance(self.noise, str):
            return float(self.noise.removesuffix("%")) / 100 * spread
        return np.full(len(spread), self.noise)


def _training(value: Any) -> Any:
    if isinstance(value, str) and value != "none":
        raise ValueError("give training options, or none")
    return None if value == "none" else value


class Constants(Spec):
    """Your own normalisation. The network sees (observation - shift) / scale, and predicts in those units."""

    shift: Annotated[list[Number], one_or_more(Number)] = option([0], "One number, or one for each feature.")
    scale: Annotated[list[Annotated[Number, Field(gt=0)]], one_or_more(Number)] = option([1], "Likewise.")

    def __hash__(self) -> int:
        return hash((*self.shift, *self.scale))


Method = Literal["standard", "scale", "none"]


def _normalise(value: Any, info: ValidationInfo) -> Any:
    """Checks against the one alternative that the value's form picks, so that errors speak only of it."""
    if isinstance(value, dict):
        return Constants.model_validate(value, context=info.context)
    return TypeAdapter(Method).validate_python(value)


class Model(Spec):
    """A network, and how it gets its weights."""

    title: Text = option("", "A heading for the report.")
    text: Text = option("", "A paragraph for the report.")
    system: Text = option("", "The system it learns. Needed where there are several.")
    architecture: Annotated[SerializeAsAny[Architecture], Architecture.chooser("transformer")] = option(
        {}, "The network.", validate_default=True
    )
    context: Whole = option(
        0,
        "Steps that it sees at once. By default as many as the data allows, up to 64; 16 for recordings.",
        ge=1,
        le=100_000,
    )
    training: Annotated[
        Training | None, BeforeValidator(_training, json_schema_input_type=Training | Literal["none"])
    ] = option(
        {},
        "How it is trained, or none, which is the default for a live module or a pretrained architecture.",
        validate_default=True,
    )
    weights: DataFile | None = option(
        None, "Weights to start from: safetensors, or a torch checkpoint that holds a state dict."
    )
    normalise: Annotated[Method | Constants | None, BeforeValidator(_normalise)] = option(
        None,
        "`standard` centres and scales each feature (the default), `scale` only scales it, and `none` does neither (the default for a model not trained here). Or give your own constants, as `{shift: ..., scale: ...}`.",
    )
    bins: Whole | None = option(
        None, "Tokenise each feature into this many bins, and train by cross-entropy.", ge=2, le=10_000
    )

    @model_validator(mode="before")
    @classmethod
    def _leave_live_module(cls, data: Any) -> Any:
        """A module that is handed over is analysed as it is, unless the study says otherwise."""
        architecture = data.get("architecture") if isinstance(data, dict) else None
        is_live = isinstance(architecture, dict) and "module" in architecture
        return {"training": "none", "normalise": "none"} | data if is_live else data

    @model_validator(mode="after")
    def _check_forecast(self) -> Self:
        if self.architecture.forecast() and self.bins:
            raise Invalid("a forecaster takes and gives numbers, not bins", "bins")
        return self

    @property
    def all_sites(self) -> list[Site]:
        """Its architecture's sites, in the order of the computation."""
        return [Site.of(name) for name in self.architecture.site_names()]

    @property
    def sites(self) -> list[Site]:
        """Those that are read by default: all but single heads, whose sum is a site already."""
        return [site for site in self.all_sites if site.kind != "head"]

    @property
    def differentiable(self) -> bool:
        """Whether its predictions have a derivative by its inputs."""
        return self.architecture.differentiable and not self.bins

    @property
    def horizon(self) -> int:
        """How many steps after a window one pass predicts."""
        return (self.architecture.forecast() or Forecast()).horizon

    def steps_after(self, system: System) -> int:
        """How many steps a trajectory needs after a window, for the targets."""
        if system.tokens:
            return 0
        return self.horizon if self.training else 1

    @property
    def fixed(self) -> bool:
        """Whether its weights come from outside, so that seeds do not vary it."""
        loads_itself = self.architecture.pretrained or isinstance(self.architecture, Python)
        return not self.training and (bool(self.weights) or loads_itself)

    @property
    def as_published(self) -> bool:
        """Whether it is a pretrained architecture with just the weights that it comes with."""
        return self.architecture.pretrained and not self.training and not self.weights

    @property
    def snapshots(self) -> list[int]:
        """The steps of training whose weights are kept, in order and with the last; none unless it names some."""
        if not (self.training and self.training.snapshots):
            return []
        return sorted({*self.training.snapshots, self.training.steps})

    @property
    def last_only(self) -> bool:
        """Whether only its prediction after a whole window counts."""
        supervised_last = self.training is not None and self.training.supervise == "last"
        return supervised_last or self.architecture.forecast() is not None

    @property
    def needs_whole_context(self) -> bool:
        """Whether it can predict only from a window as long as its context."""
        forecast = self.architecture.forecast()
        return self.last_only and not (forecast and forecast.any_length)

    @property
    def batch(self) -> int:
        """The windows in one training step: as given, or else about 1,024 positions' worth."""
        return (self.training and self.training.batch) or min(256, max(16, 1024 // self.context))
