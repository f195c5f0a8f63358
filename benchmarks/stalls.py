"""What would stall a GPU, counted on a CPU: waits for the device, and distinct shapes."""

import sys
import tempfile
from pathlib import Path

import playing
import torch
from playing import FREE, RANDOM_WEIGHTS, SMOL
from transformers import AutoTokenizer

from pdflow.models.local.host import Engine, Host

READS = {"tolist", "item", "cpu", "numpy", "nonzero", "__bool__", "__int__", "__float__"}


class Count(torch.overrides.TorchFunctionMode):
    """A read waits for all queued work. So does a copy to the device, unless `upload` makes it."""

    def __init__(self):
        super().__init__()
        self.waits, self.attention, self.passes = 0, set(), []

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = function.__name__, options or {}
        indexes = arguments[1] if name in ("__getitem__", "__setitem__") else ()
        indexes = indexes if isinstance(indexes, tuple) else (indexes,)
        copies = (name == "tensor" and "device" in options) or list in map(type, indexes)
        if name == "to" and sys._getframe(1).f_globals["__name__"].startswith("pdflow"):
            copies = sys._getframe(1).f_code.co_name != "upload"
        self.waits += copies or name in READS
        if name == "scaled_dot_product_attention":
            self.attention.add((arguments[0].shape[2], arguments[1].shape[2]))
        if name == "embedding":
            self.passes.append(arguments[0].numel())
        return function(*arguments, **options)


def as_on_a_gpu(counts):
    def host(self, *arguments, real=Host.__init__):
        real(self, *arguments)
        self.batch_size = 1024

    def run(self, jobs, real=Engine.run):
        self.tree.pass_tokens, self.tree.forward.on_cpu = 8192, False
        with counts[-1]:
            return real(self, jobs)

    Host.__init__, Engine.run = host, run


def main():
    playing.introduce("cpu")
    as_on_a_gpu(counts := [])
    with tempfile.TemporaryDirectory() as scratch:
        tokenizer = AutoTokenizer.from_pretrained(SMOL)
        model = playing.random_model(Path(scratch, "model"), "tiny", tokenizer, "cpu")
        for name, decoding in ("scored answers", RANDOM_WEIGHTS), ("free replies", FREE):
            counts.append(count := Count())
            playing.play(scratch, [playing.local(model)], "cpu", decoding)
            print(
                f"{name}: {len(count.passes)} passes, {count.waits} waits, "
                f"{len(set(count.passes))} sizes of pass, {len(count.attention)} attention shapes"
            )


if __name__ == "__main__":
    main()
