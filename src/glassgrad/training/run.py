"""Everything that the rest of a training run depends on, to be saved, resumed or shared."""

import hashlib
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from glassgrad import checkpoint
from glassgrad.data import DataLoader, Subset
from glassgrad.nn import Module
from glassgrad.optim import Optimizer
from glassgrad.tensors import Tensor
from glassgrad.tensors.convert import wrap
from glassgrad.tensors.random import rng
from glassgrad.training.history import History
from glassgrad.training.scoring import Scorer, name_of
from glassgrad.training.team import Team

MOST_CHANGES = 8
SEED_FIRST = "If the split differs, call gg.manual_seed before random_split."


def _split_of(dataset: Any) -> str:
    """A fingerprint of which examples a subset holds."""
    digest = hashlib.sha256()
    while isinstance(dataset, Subset):
        digest.update(dataset.indices.astype("<i8").tobytes())
        dataset = dataset.dataset
    return digest.hexdigest()[:8]


def _kind(layer: Module) -> str:
    """A layer's class and settings. The attributes of a user's own may change as it trains."""
    own = type(layer).__module__.startswith("glassgrad.")
    return type(layer).__name__ + (f"({layer.extra_repr()})" if own else "")


@dataclass
class Run:
    team: Team
    model: Module
    optimizer: Optimizer
    scheduler: Any
    train: DataLoader
    val: DataLoader | None
    scorer: Scorer
    history: History = field(default_factory=History)
    best: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        self.params = [p for group in self.optimizer.param_groups for p in group["params"]]
        own = {id(p) for p in self.model.parameters()}
        # The loss, say, may have parameters too.
        self._outside: list[Tensor] = [p for p in self.params if id(p) not in own]
        self._layers = {
            f"layer {path}" if path else "model": _kind(layer)
            for path, layer in self.model.named_modules()
        }
        if len(self._outside) == len(self.params):
            raise ValueError("The optimiser is another model's. Give it model.parameters().")

    def weights(self) -> dict[str, Any]:
        return {"model": self.model.state_dict(), "outside": [wrap(p._data) for p in self._outside]}

    def load_weights(self, weights: dict[str, Any]) -> None:
        self.model.load_state_dict(weights["model"])
        for p, value in zip(self._outside, weights["outside"], strict=True):
            p.data = value

    def begin(self, path: Path | None) -> bool:
        """Bring every process to one state: that in `path` if there is one. Says if there was."""
        for other in self.team.gather(self._setup()):
            if changes := self._changes_from(other):
                raise ValueError(f"The processes differ in {changes}. {SEED_FIRST}")
        state = None
        if self.team.rank == 0 and path is not None and path.exists():
            state = self._read(path)
        resumed = self.team.from_first(state is not None)
        if resumed or self.team.size > 1:
            self._restore(self.team.from_first(state or self._state([self._streams()])))
        return resumed

    def end(self) -> None:
        """Join the random streams again, so that the processes go on alike."""
        rng().bit_generator.state = self.team.from_first(rng().bit_generator.state)

    def save(self, path: Path) -> None:
        streams = self.team.gather(self._streams())
        if self.team.rank == 0:
            path.parent.mkdir(parents=True, exist_ok=True)
            checkpoint.save(self._state(streams), path)

    def _setup(self) -> dict[str, Any]:
        """What must be the same for two processes to be of one run."""
        setup = {
            "optimiser": type(self.optimizer).__name__,
            **{name: repr(value) for name, value in self.optimizer.defaults.items()},
            "scheduler": self.scheduler and type(self.scheduler).__name__,
            "batch_size": self.train.batch_size,
            "loss": name_of(self.scorer.loss),
            "metrics": list(self.scorer.metrics),
            "layers": len(self._layers),
            **self._layers,
            "classes": [str(name) for name in getattr(self.train.dataset, "classes", ())],
        }
        for name, loader in ("training", self.train), ("validation", self.val):
            setup[f"{name} examples"] = loader and len(loader.dataset)
            setup[f"{name} split"] = loader and _split_of(loader.dataset)
        return setup

    def _changes_from(self, other: dict[str, Any]) -> str:
        changed = [(k, v) for k, v in self._setup().items() if other.get(k) != v][:MOST_CHANGES]
        return ", ".join(f"{key} ({other.get(key)} there, {value} here)" for key, value in changed)

    def _read(self, path: Path) -> dict[str, Any]:
        state = checkpoint.load(path)
        if not isinstance(state, dict) or not {"setup", "streams"} <= state.keys():
            raise FileExistsError(f"{path} is not a checkpoint of fit. Choose another path.")
        if changes := self._changes_from(state["setup"]):
            raise ValueError(
                f"{path} is of another run, which differs in {changes}. "
                f"Choose another path to start afresh. {SEED_FIRST}"
            )
        return state

    def _state(self, streams: list[dict[str, Any]]) -> dict[str, Any]:
        return {
            **self.weights(),
            "best": self.best,
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler and self.scheduler.state_dict(),
            "history": dict(self.history),
            "best_epoch": self.history.best_epoch,
            "setup": self._setup(),
            "streams": streams,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.load_weights(state)
        if self.scheduler:
            self.scheduler.load_state_dict(state["scheduler"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.history, self.best = History(state["history"]), state["best"]
        self.history.best_epoch = state["best_epoch"]
        if self.team.rank < len(state["streams"]):
            self._set_streams(state["streams"][self.team.rank])
        else:
            # Each process needs dropout masks of its own.
            stream: Any = rng().bit_generator
            stream.state = state["streams"][0]["glassgrad"]
            stream.state = stream.jumped(self.team.rank).state

    def _streams(self) -> dict[str, Any]:
        """The random streams. Users' data sets often draw from Python's and NumPy's."""
        return {
            "glassgrad": rng().bit_generator.state,
            "loader": rng(self.train.generator).bit_generator.state,
            "python": random.getstate(),
            "numpy": np.random.get_state(),  # noqa: NPY002
        }

    def _set_streams(self, streams: dict[str, Any]) -> None:
        rng(self.train.generator).bit_generator.state = streams["loader"]
        rng().bit_generator.state = streams["glassgrad"]
        random.setstate(streams["python"])
        np.random.set_state(streams["numpy"])  # noqa: NPY002
