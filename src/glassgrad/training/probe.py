"""Noticing that a user's own code has changed: a transform, a `forward` or a loss.

An edit alone shows nothing, as it may be a new comment or `print`. Nor does another result alone,
as it may come from state that is not saved. Both together show another run.
"""

import zlib
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

import numpy as np

from glassgrad.data import DataLoader
from glassgrad.nn import Module
from glassgrad.tensors import Tensor
from glassgrad.training.contents import PLAIN, contents
from glassgrad.training.fingerprints import SAMPLE, alike, arrays_in, fingerprint, spread
from glassgrad.training.scoring import Score, name_of
from glassgrad.training.streams import rehearsal

# A deep network magnifies rounding.
TOLERANCE = 1e-3
# Of a larger array, only so many elements are looked at.
MOST_ELEMENTS = 4096


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, CodeType):
        return value.co_code + repr(value.co_names).encode()
    if isinstance(value, Tensor | np.ndarray):
        array = np.asarray(value.numpy() if isinstance(value, Tensor) else value)
        return array.flat[spread(array.size, MOST_ELEMENTS)].tobytes()
    if isinstance(value, PLAIN | np.generic):
        return ascii(value).encode()
    if isinstance(value, list | dict | set):
        return ascii(len(value)).encode()
    return ascii(name_of(value) if callable(value) else type(value).__name__).encode()


class Probe:
    """Runs a few examples through the loader, the model and the loss."""

    def __init__(
        self, loader: DataLoader, model: Module, loss: Score | None, params: Iterable[Tensor]
    ) -> None:
        self._loader, self._model, self._loss, self._params = loader, model, loss, list(params)
        self._stages: dict[str, Any] = {
            "the transform or collate_fn": [loader.transform, loader.collate_fn],
            "the model's forward": model,
            "the loss": loss,
        }
        values = [value for _, value in contents(self._stages)]
        self._needed = any(isinstance(value, CodeType) for value in values)
        self.begin()

    def begin(self) -> None:
        """Note the state of the code, to see later whether training has changed it."""
        self._at_start = {stage: self._checksum(stage, True) for stage in self._stages}

    def _checksum(self, stage: str, callbacks: bool = False) -> int | None:
        """Of the code and all it uses but the weights. None if it uses an iterator."""
        trained = {
            id(t) for t in (*self._params, *self._model.parameters(), *self._model.buffers())
        }
        checksum = 0
        for path, value in contents(self._stages[stage], callbacks):
            if isinstance(value, Iterator):
                return None
            if id(value) not in trained and not path.endswith(".training"):
                checksum = zlib.crc32(_as_bytes(value), checksum)
        return checksum

    def _results(self, count: int) -> list[dict[str, Any]]:
        """A fingerprint of what each of the first `count` stages gives."""
        loader, model = self._loader, self._model
        indices = spread(len(loader.dataset), min(SAMPLE, max(2, loader.batch_size)))
        results: list[Any] = []
        with rehearsal(loader=loader, model=model, loss=self._loss), model._evaluating():
            try:
                *inputs, target = batch = loader._load(indices)
                results.append(batch)
                if count > 1:
                    # Training comes last, as it moves batch norm's statistics.
                    results.append([model(*inputs), _in_training(model, inputs)])
                if count > 2 and self._loss is not None:
                    results.append(self._loss(results[1][1], target))
            except Exception:  # The code may take only the batches of its sampler.
                pass
        return [fingerprint(arrays_in(result), TOLERANCE) for result in results]

    def _steady(self) -> list[str]:
        """The stages up to the first that keeps state, which a trial would disturb."""
        stages = []
        for stage, before in self._at_start.items():
            if before is None or before != self._checksum(stage, True):
                break
            stages.append(stage)
        return stages

    def record(self) -> dict[str, Any]:
        """What `changed` will compare with, for the weights that the model has now."""
        if not (self._needed and (stages := self._steady())):
            return {}
        return {
            stage: {"code": self._checksum(stage), "result": result}
            for stage, result in zip(stages, self._results(len(stages)), strict=False)
        }

    def changed(self, record: dict[str, Any]) -> str | None:
        """The stage that is no longer as recorded. The model must have the recorded weights."""
        stages = [stage for stage in self._steady() if stage in record]
        edited = [stage for stage in stages if self._checksum(stage) != record[stage]["code"]]
        if not edited:
            return None
        count = stages.index(edited[-1]) + 1
        trials = zip(stages, self._results(count), self._results(count), strict=False)
        for stage, result, again in trials:
            if not alike(record[stage]["result"], result):
                return stage if stage in edited and result == again else None
        return None


def _in_training(model: Module, inputs: list[Any]) -> Any:
    model.train()
    return model(*inputs)
