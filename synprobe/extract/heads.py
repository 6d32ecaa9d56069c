"""A model's language-model head, run in float32 on a slab of the vocabulary at a time.

It is the model's own code with the blocks taken out, so whatever it does before and after its
output matrix (BERT's transform, Gemma's cap) is done here too.
"""

import re
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from synprobe.errors import ModelError
from synprobe.extract.model_objects import ObjectSource, ObjectWeights
from synprobe.extract.models import ModelSource
from synprobe.extract.skeletons import Weights, joined, set_tensor
from synprobe.hardware import Hardware, exponentiate
from synprobe.store.files import digest, identity_of

_SLAB_VALUES = 2**22
_MOST_COLUMNS = 4_096
# The embeddings of such a model would still pass for a tied head, long after they were one.
_OTHER_TASK = re.compile(r"For\w*(Classification|QuestionAnswering|MultipleChoice)$")

_Product = Callable[[Tensor], Tensor]
_slab: ContextVar[_Product] = ContextVar("slab")


class _Given:
    """Stands for the blocks' output: the states that they were given, and nothing else."""

    def __init__(self, *_: Any, inputs_embeds: Tensor, **__: Any) -> None:
        self.last_hidden_state = inputs_embeds

    def __getitem__(self, index: int | slice) -> Any:
        return (self.last_hidden_state,)[index]

    def __getattr__(self, name: str) -> None:
        return None


class Head:
    """Refuses a model that has none. No weight is read before `load`."""

    def __init__(self, source: ModelSource, *, causal: bool) -> None:
        self._name = source.name
        self._model, self._weights = _with_head(source, causal)
        output = self._model.get_output_embeddings()
        names = {module: name for name, module in self._model.named_modules()}
        if not isinstance(output, nn.Linear):
            raise self._refusal()
        self._output, self._has_bias = names[output], output.bias is not None
        self.vocabulary, self._width = output.weight.shape
        self.columns = min(_SLAB_VALUES // self._width, _MOST_COLUMNS, self.vocabulary)
        body = [m for m in names if isinstance(m, transformers.PreTrainedModel) and names[m]]
        within = {module for part in body for module in part.modules()}
        self._others = {names[m]: m for m in names if m not in within and m is not output}
        self._require_trained({names[module]: module for module in within})
        for part in body:
            part.forward = _Given
        output.forward = lambda states: _slab.get()(states)  # type: ignore[assignment]
        self._held: dict[int, _Product] = {}
        self._reading = threading.Lock()

    @property
    def size(self) -> int:
        """Of its matrix, in bytes."""
        return int(4 * self.vocabulary * self._width)

    def digest(self) -> str:
        """Of all its weights."""
        names = [
            joined(path, name)
            for path in (self._output, *self._others)
            for name, _ in self._model.get_submodule(path).named_parameters(recurse=False)
        ]
        values = (self._weights.read(name).to("cpu", torch.float32) for name in names)
        return identity_of([digest(tensor.contiguous().numpy()) for tensor in values])

    def load(self, device: torch.device, *, hold: bool) -> None:
        """Unless it is to `hold` the matrix, each slab is read again whenever it is needed."""
        self._hardware = Hardware(device, "float32")
        for path, module in self._others.items():
            for name, _ in list(module.named_parameters(recurse=False)):
                values = self._weights.read(joined(path, name))
                set_tensor(module, name, values.to(device, torch.float32, copy=True))
        self._held = {start: self._product(start) for start in self._starts if hold}

    def unload(self) -> None:
        self._held = {}

    def log_probabilities(
        self, states: Tensor, rows: Tensor, targets: Tensor, classes: Tensor | None
    ) -> Tensor:
        """For each target, in nats: its own from its row of `states`, then those of the `classes`.

        states: [rows, width]; rows, targets: [queries]; classes: [vocabulary, k] of 0 and 1.
        Returns [queries, 1 + k].
        """
        picked = states.new_zeros(len(targets), dtype=torch.float32)
        totals, parts = [], []
        with torch.autocast(states.device.type, enabled=False):
            for start in self._starts:
                logits = self._logits(states.float(), start)
                column = (targets - start).clamp(0, logits.shape[1] - 1)
                found = logits.flatten().index_select(0, rows * logits.shape[1] + column)
                picked = torch.where(column == targets - start, found, picked)
                peak = logits.amax(1, keepdim=True)
                masses = exponentiate(logits.sub_(peak))
                totals.append(masses.sum(1, keepdim=True).log_() + peak)
                if classes is not None:
                    parts.append((masses @ classes[start : start + self.columns]).log_() + peak)
            columns = [picked[:, None]]
            if parts:
                columns.append(torch.stack(parts).logsumexp(0).index_select(0, rows))
            return torch.cat(columns, 1) - torch.stack(totals).logsumexp(0).index_select(0, rows)

    def _require_trained(self, body: dict[str, nn.Module]) -> None:
        """A head that was drawn for a trained model, and then saved with it, still has the ones
        and zeros that its norm and biases began with."""

        def have_moved(modules: dict[str, nn.Module]) -> Iterator[bool]:
            for path, module in modules.items():
                for name, shell in module.named_parameters(recurse=False):
                    if shell.dim() == 1:
                        yield len(self._weights.read(joined(path, name)).unique()) > 1

        own = list(have_moved(self._others))
        if own and not any(own) and any(have_moved(body)):
            raise _headless(self._name, "its weights are as they were first drawn")

    @property
    def _starts(self) -> range:
        return range(0, self.vocabulary, self.columns)

    def _logits(self, states: Tensor, start: int) -> Tensor:
        previous = _slab.set(self._held.get(start) or self._product(start))
        try:
            logits: Tensor = self._model(inputs_embeds=states[None], return_dict=True).logits[0]
        except (TypeError, ValueError, AttributeError, RuntimeError) as error:
            if Hardware.is_out_of_memory(error):
                raise
            raise self._refusal() from error
        finally:
            _slab.reset(previous)
        if logits.shape != (len(states), min(self.columns, self.vocabulary - start)):
            raise self._refusal()
        return logits

    def _product(self, start: int) -> _Product:
        ids = torch.arange(start, min(start + self.columns, self.vocabulary))
        with self._reading:
            parts = [self._weights.rows(f"{self._output}.weight", ids)]
            if self._has_bias:
                parts.append(self._weights.read(f"{self._output}.bias")[start : start + len(ids)])
        return self._hardware.fixed_linear(*(part.to(self._hardware.device) for part in parts))

    def _refusal(self) -> ModelError:
        return ModelError(f"the head of {self._name} is of a kind that synprobe cannot run")


def _headless(name: str, reason: str) -> ModelError:
    return ModelError(
        f"{name} has no trained language-model head ({reason}), so it gives no probabilities; "
        "give the checkpoint that was pretrained on text"
    )


def _with_head(source: ModelSource, causal: bool) -> tuple[Any, Weights]:
    """The skeleton of the whole language model, and its weights."""
    refusal = partial(_headless, source.name)
    config = source.config()
    if config.is_encoder_decoder:
        raise ModelError(
            f"{source.name} is an encoder-decoder; probabilities need a causal or a masked model"
        )
    given: Any = source.given.model if isinstance(source, ObjectSource) else None
    given = given.get_base_model() if hasattr(given, "get_base_model") else given  # past peft's
    kinds = (config.architectures or []) if given is None else [type(given).__name__]
    if task := next(filter(_OTHER_TASK.search, kinds), None):
        raise refusal(f"it is a {task}")
    kind = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForMaskedLM
    try:
        skeleton = source.twin_skeleton(0, kind).eval()
    except ModelError as error:
        raise refusal(f"transformers knows none for {config.model_type}") from error
    if given is not None:
        if not isinstance(given, type(skeleton)):
            raise refusal(f"it is no {type(skeleton).__name__}")
        return skeleton, ObjectWeights(given)
    try:
        return skeleton, source.weights(skeleton)
    except ModelError as error:
        source.weights(source.skeleton())  # a fault that is not the head's speaks for itself
        raise refusal("its checkpoint has no weights for one") from error
