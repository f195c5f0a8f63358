"""The models on one device: loading them, making room, and going on when memory runs out."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError

import torch
from structlog.typing import FilteringBoundLogger

from pdflow.errors import InputError, PdflowError, PlayError
from pdflow.models.identity import WEIGHTS, Model, fetch, fetch_adapter
from pdflow.models.local import adapter, checkpoint, hardware
from pdflow.models.local.chat import Chat
from pdflow.models.local.engine import Engine
from pdflow_cache.request import Completion, ModelIdentity, Request

_HEADROOM = 1.3
"""Weights need this multiple of their size, for the pool and for a forward pass."""
LONG_RUN = 180
"""Seconds of work in float32, after which a faster dtype is worth a word."""


class Host:
    """Blocking, and for one thread. Setting `stop` ends the running batch at its next pass."""

    def __init__(
        self, device: str, pool_mb: int | None, log: FilteringBoundLogger, stop: threading.Event
    ) -> None:
        self.device = hardware.pick_device(device)
        self.batch_size = 128 if self.device.type == "cpu" else 1024
        self._pool_mb = pool_mb
        self._log = log
        self._stop = stop
        self._chats: dict[ModelIdentity, Chat] = {}
        self.engines: dict[ModelIdentity, Engine] = {}
        """The most recently used is last."""
        self._float32_seconds = 0.0
        self._may_advise = self.device.type == "cpu" and hardware.cpu_has_bfloat16()

    def _chat(self, model: Model) -> Chat:
        if model.identity not in self._chats:
            if lora := fetch_adapter(model):
                adapter.read_config(lora)
            self._chats[model.identity] = Chat.load(fetch(model, weights=False), lora)
        return self._chats[model.identity]

    def check(self, model: Model, longest: Sequence[Request]) -> None:
        """Fail now, without the weights, on what would fail in the last round."""
        chat = self._chat(model)
        try:
            for request in longest:
                chat.jobs([request])
        except PdflowError:
            raise
        except Exception as error:
            raise InputError(f"model: its chat template or tokenizer fails: {error}") from None

    def answer(self, model: Model, requests: Sequence[Request]) -> list[Completion]:
        completions: list[Completion] = []
        short_of_memory = False
        while len(completions) < len(requests):
            try:
                if short_of_memory:
                    self._make_do(model.identity)
                    short_of_memory = False
                engine = self._engine(model)
                size = max(1, max(len(requests), self.batch_size) >> engine.halvings)
                began = time.perf_counter()
                completions += engine.answer(requests[len(completions) :][:size])
                self._advise(model.identity, time.perf_counter() - began)
            except (PdflowError, CancelledError):
                raise
            except Exception as error:
                if not hardware.is_out_of_memory(error):
                    raise PlayError(f"{model.identity} failed: {error!r}") from error
                # Mended outside this block, whose traceback keeps the batch's tensors alive.
                short_of_memory = True
        return completions

    def _advise(self, identity: ModelIdentity, seconds: float) -> None:
        self._float32_seconds += seconds * (identity.dtype == "float32")
        if self._may_advise and self._float32_seconds > LONG_RUN:
            self._may_advise = False
            notice = (
                'This CPU is faster with dtype = "bfloat16". That rounds more coarsely, and does '
                "not reuse the answers cached in float32."
            )
            self._log.info("faster_dtype", notice=notice)

    def _make_do(self, identity: ModelIdentity) -> None:
        self._log.warning("out_of_memory", model=str(identity))
        hardware.release(self.device)
        if other := next((each for each in self.engines if each != identity), None):
            self._unload(other)
        elif identity not in self.engines or not self.engines[identity].shrink():
            raise PlayError(
                f"{identity} does not fit in the memory of {self.device}. Try "
                'dtype = "bfloat16", a lower --pool-mb or a larger device.'
            )

    def _unload(self, identity: ModelIdentity) -> None:
        del self.engines[identity]
        hardware.release(self.device)
        self._log.info("model_unloaded", model=str(identity))

    def _free_bytes(self) -> int:
        promised = sum(engine.unfilled_bytes() for engine in self.engines.values())
        return max(0, hardware.free_bytes(self.device) - promised)

    def _engine(self, model: Model) -> Engine:
        engine = self.engines.pop(model.identity, None) or self._load(model)
        self.engines[model.identity] = engine
        return engine

    def _load(self, model: Model) -> Engine:
        began = time.perf_counter()
        folder = fetch(model, weights=True)
        if not any(folder.glob(WEIGHTS)):
            raise InputError(f"model: {model.identity} has no .safetensors weights. Use another.")
        dtype = getattr(torch, str(model.identity.dtype))
        needed = checkpoint.loaded_bytes(folder, checkpoint.read_config(folder), dtype) * _HEADROOM
        hardware.release(self.device)
        while self.engines and self._free_bytes() < needed:
            self._unload(next(iter(self.engines)))

        network = checkpoint.read_weights(folder, dtype, self.device)
        if lora := fetch_adapter(model):
            network = adapter.adapted(network, lora)
        stop = self._stop

        def end_if_stopped(*_: object) -> None:
            if stop.is_set():
                raise CancelledError

        network.register_forward_pre_hook(end_if_stopped)
        # A quarter leaves room for other models. No run needs more than the cap to stay fast.
        budget = min(self._free_bytes() // 4, 16 * 2**30)
        budget = budget if self._pool_mb is None else self._pool_mb * 2**20
        log = self._log.bind(model=str(model.identity))
        engine = Engine(network, self._chat(model), budget, log)
        seconds = round(time.perf_counter() - began, 3)
        log.info("model_loaded", device=str(self.device), pool_mb=budget >> 20, seconds=seconds)
        return engine
