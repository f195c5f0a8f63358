"""The models on one device: loading them, answering batches, and going on when memory runs out."""

import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import CancelledError
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs
import torch
from structlog.typing import FilteringBoundLogger
from torch.nn.attention import SDPBackend, sdpa_kernel

from pdflow.errors import InputError, PdflowError, PlayError
from pdflow.models.identity import Model, fetch, fetch_adapter, stored_bytes
from pdflow.models.local import checkpoint, hardware
from pdflow.models.local.chat import Chat, Job, Reply
from pdflow.models.local.forward import CannotShareError
from pdflow.models.local.reference import Reference
from pdflow.models.local.tree import Tree
from pdflow_cache.request import Completion, ModelIdentity, Request

# Not cuDNN's, which plans anew for every shape, and a tournament has hundreds.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_SCORED_REMEMBERED = 10_000


class Engine:
    """One loaded model: on the tree where it can, with up to `budget` bytes, or else plain."""

    def __init__(self, model: Any, chat: Chat, budget: int, log: FilteringBoundLogger) -> None:
        self.model = model
        self._chat = chat
        self._log = log
        on_cpu = model.device.type == "cpu"
        # bitsandbytes leaves a column unrounded in all rows if it is large in one, so in 8 bits
        # each request gets its own pass. On a GPU, rounding depends on the batch anyway.
        self._mixes_rows = on_cpu and getattr(model, "is_loaded_in_8bit", False)
        self._pass_tokens = 1 if self._mixes_rows else 1024 if on_cpu else 8192
        self._reference = Reference(model, chat.extend, self._pass_tokens)
        self._budget = budget
        self._has_cut = False
        self._scored: OrderedDict[int, None] = OrderedDict()
        """The hashes of the latest prompts that were scored."""
        self._writes_after_scoring = False
        self.halvings = 0

    @cached_property
    @torch.inference_mode()
    def tree(self) -> Tree | None:
        """The tree, made at first use so that a pool too large to allocate can shrink."""
        try:
            if not self._budget:
                raise CannotShareError("the pool has no memory")
            if self._mixes_rows:
                raise CannotShareError("in 8 bits, prompts in one pass change each other's answers")
            return Tree(self.model, self._chat.extend, self._pass_tokens, self._budget)
        except CannotShareError as reason:
            kind = self.model.config.model_type
            notice = f"The {kind} model shares no prefixes, and so is slower: {reason}."
            self._log.info("reference_path", reason=str(reason), notice=notice)
            return None

    def shrink(self) -> bool:
        """Make do with half the memory. False if there is nothing left to give up."""
        if self._pass_tokens == 1:
            return False
        self._reference.pass_tokens = self._pass_tokens = self._pass_tokens // 2
        self._budget //= 2
        self.halvings += 1
        vars(self).pop("tree", None)
        return True

    def unfilled_bytes(self) -> int:
        """Count what the pool may yet take. Only a CPU takes no memory until it is written."""
        tree = vars(self).get("tree")
        if self.model.device.type != "cpu" or not (tree and tree.trie.capacity):
            return 0
        return int(self._budget * (1 - len(tree.trie) / tree.trie.capacity))

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> list[Completion]:
        jobs = self._kept_for_replies(self._chat.jobs(requests))
        with sdpa_kernel(_KERNELS):
            results = self.run(jobs)
            completions = list(map(self._chat.completion, jobs, results))
            thinkers = {
                index: self._chat.after_thought(requests[index], jobs[index], result)
                for index, result in enumerate(results)
                if requests[index].thought and isinstance(result, Reply)
            }
            answers = self.run([job for job, _ in thinkers.values()])
        for (index, (job, thought)), answer in zip(thinkers.items(), answers, strict=True):
            first, rest = completions[index], self._chat.completion(job, answer)
            completions[index] = attrs.evolve(
                rest,
                prompt_tokens=first.prompt_tokens,
                reply_tokens=(first.reply_tokens or 0) + (rest.reply_tokens or 0),
                reasoning=thought.text,
                thought_cut=thought.is_cut,
            )
            if thought.is_cut and not self._has_cut:
                self._has_cut = True
                notice = f"{requests[index].model} had a thought cut off at the limit for thinking."
                self._log.info("thought_cut", notice=notice)
        return completions

    def _kept_for_replies(self, jobs: list[Job]) -> list[Job]:
        """Keep whole prompts in the pool, once one has been scored and then replied to.

        `auto` does that where scores are low. Otherwise a prompt's end is not worth keeping.
        """
        for job in () if self._writes_after_scoring else jobs:
            if not job.sampling:
                self._scored[hash(job.rendered)] = None
            elif hash(job.rendered) in self._scored:
                self._writes_after_scoring = True
        while len(self._scored) > _SCORED_REMEMBERED:
            self._scored.popitem(last=False)
        if not self._writes_after_scoring:
            return jobs
        # The last token is computed again, for its logits.
        return [attrs.evolve(job, reusable=len(job.tokens) - 1) for job in jobs]

    def run(self, jobs: Sequence[Job]) -> list[Reply | list[float]]:
        kinds: dict[tuple[Tree | Reference, bool], list[int]] = {}
        for index, job in enumerate(jobs):
            path = self.tree if self.tree and self.tree.holds(job) else self._reference
            kinds.setdefault((path, job.sampling is None), []).append(index)
        results: dict[int, Reply | list[float]] = {}
        for (path, scored), indexes in kinds.items():
            if self.tree and path is self._reference:
                self._log.info("reference_path", reason="a prompt is larger than the pool")
            try:
                found = (path.score if scored else path.generate)([jobs[i] for i in indexes])
            except BaseException:
                if self.tree:
                    self.tree.forget()
                raise
            results.update(zip(indexes, found, strict=True))
        return [results[index] for index in range(len(jobs))]


_HEADROOM = 1.3
"""The multiple of their size that weights need, with the pool and a forward pass."""
LONG_RUN = 180
"""Seconds of work in float32, after which a faster dtype is worth a word."""


class Host:
    """One device's models, for one thread. Setting `stop` ends a batch at its next pass."""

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
        """The loaded models, the most recently used last."""
        self._is_crowded = False
        self._was_chosen = device != "auto"
        self._float32_seconds = 0.0
        self._may_advise = self.device.type == "cpu" and hardware.cpu_has_bfloat16()

    def _chat(self, model: Model) -> Chat:
        if model.identity not in self._chats:
            if lora := fetch_adapter(model):
                checkpoint.read_adapter_config(lora)
            self._chats[model.identity] = Chat.load(fetch(model, weights=False), lora)
        return self._chats[model.identity]

    def _open_device(self) -> None:
        """Make sure that the device computes, and log which it is."""
        try:
            hardware.try_out(self.device)
        except RuntimeError as error:
            raise self._device_failed(error) from error
        self._log.info("device_opened", device=hardware.describe(self.device))
        if not self._was_chosen and self.device.type == "cpu" and (why := hardware.unusable_gpu()):
            self._log.warning("gpu_unusable", notice=f"The models run on the CPU. {why}")
        self._was_chosen = True

    def _device_failed(self, error: Exception) -> PlayError:
        said = str(error).strip().partition("\n")[0]
        return PlayError(
            f"{self.device} failed: {said}. Check that torch {torch.__version__} supports this "
            "device and its driver, and that no other process fills it. Or use --device cpu."
        )

    def _weight_bytes(self, model: Model, folder: Path) -> float:
        """Estimate the memory that a model's weights take, and refuse those that cannot fit."""
        config, dtype = checkpoint.read_config(folder), getattr(torch, str(model.identity.dtype))
        needed = checkpoint.loaded_bytes(stored_bytes(model, folder), config, dtype)
        if needed > (most := hardware.most_bytes(self.device)):
            raise InputError(
                f"model: its weights take {needed / 1e9:.1f} GB in {model.identity.dtype}, and "
                f"{hardware.describe(self.device)} has room for {most / 1e9:.1f} GB. "
                f"{self._smaller_weights(model.identity)}"
            )
        return needed

    def _smaller_weights(self, identity: ModelIdentity) -> str:
        narrow = "bfloat16" if hardware.has_bfloat16(self.device) else "float16"
        halve = f"--dtype {narrow}, which halves them, " if identity.dtype == "float32" else ""
        return f"Use {halve}a quantised checkpoint, a larger device or a server."

    def evicts(self, identity: ModelIdentity) -> bool:
        """Tell whether loading a model is likely to unload another."""
        return self._is_crowded and identity not in self.engines

    def check(self, model: Model, longest: Sequence[Request]) -> None:
        """Fail now, without the weights, on what would fail at loading or in the last round."""
        self._open_device()
        if model.identity.dtype == "bfloat16" and not hardware.has_bfloat16(self.device):
            raise InputError(
                f"dtype: {hardware.describe(self.device)} has no bfloat16. Use --dtype float16, or "
                "--dtype float32, which takes twice the memory."
            )
        chat = self._chat(model)
        self._weight_bytes(model, fetch(model, weights=False))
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
                    self._free_memory(model.identity)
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
                    if hardware.is_device_error(error):
                        raise self._device_failed(error) from error
                    raise PlayError(f"{model.identity} failed: {error!r}") from error
                # Mended outside this block, whose traceback keeps the batch's tensors alive.
                short_of_memory = True
        return completions

    def _advise(self, identity: ModelIdentity, seconds: float) -> None:
        self._float32_seconds += seconds if identity.dtype == "float32" else 0
        if self._may_advise and self._float32_seconds > LONG_RUN:
            self._may_advise = False
            notice = (
                'This CPU is faster with dtype = "bfloat16". That rounds more coarsely, and does '
                "not reuse the answers cached in float32."
            )
            self._log.info("faster_dtype", notice=notice)

    def _free_memory(self, identity: ModelIdentity) -> None:
        self._log.warning("out_of_memory", model=str(identity))
        hardware.release(self.device)
        if other := next((each for each in self.engines if each != identity), None):
            self._unload(other)
        elif identity not in self.engines or not self.engines[identity].shrink():
            # By now there is no pool or batch left to make smaller.
            beside = " beside one prompt" if identity in self.engines else ""
            raise PlayError(
                f"the weights of {identity} do not fit in the memory of {self.device}{beside}. "
                f"{self._smaller_weights(identity)}"
            )

    def _unload(self, identity: ModelIdentity) -> None:
        del self.engines[identity]
        self._is_crowded = True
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
        dtype = getattr(torch, str(model.identity.dtype))
        needed = self._weight_bytes(model, folder) * _HEADROOM
        hardware.release(self.device)
        while self.engines and self._free_bytes() < needed:
            self._unload(next(iter(self.engines)))

        network = checkpoint.read_weights(folder, dtype, self.device)
        if lora := fetch_adapter(model):
            network = checkpoint.adapted(network, lora)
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
