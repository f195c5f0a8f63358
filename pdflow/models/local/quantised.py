"""What a quantised checkpoint needs before it is loaded."""

import logging
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from transformers.quantizers.auto import AUTO_QUANTIZATION_CONFIG_MAPPING

from pdflow.errors import InputError

_PACKAGES = {
    "bitsandbytes": ("bitsandbytes",),
    "compressed-tensors": ("compressed_tensors",),
    "awq": ("gptqmodel",),
    "gptq": ("gptqmodel", "optimum"),
}
"""The modules of each format, as pip names them too. transformers names those of the others."""
# These compute with code from the Hub, whose version no key holds, unless they are unpacked.
_UNPACKED = {"fp8": 1.0, "mxfp4": 0.53}
"""With the bytes that a stored weight takes."""
_NEEDS_HUB_CODE = ("eetq", "fbgemm_fp8", "metal", "nvfp4")


def _settings(config: Any) -> dict[str, Any]:
    places = (config, config.get_text_config())
    return next(filter(None, (getattr(each, "quantization_config", None) for each in places)), {})


def _method(config: Any) -> str | None:
    settings = _settings(config)
    if settings.get("load_in_4bit") or settings.get("load_in_8bit"):
        return "bitsandbytes"
    return str(settings.get("quant_method")) if settings else None


def prepare(config: Any) -> None:
    """Refuse what cannot be loaded, and mark in `config` what is to be unpacked."""
    if not (method := _method(config)):
        return
    # transformers would skip a format that it does not know, and read its integers as weights.
    if method in _NEEDS_HUB_CODE or method not in (*_PACKAGES, *AUTO_QUANTIZATION_CONFIG_MAPPING):
        raise InputError(
            f"model: it is quantised as {method!r}, which pdflow cannot load. Use another "
            "checkpoint of it, or put it on a server and give base_url."
        )
    if absent := [name for name in _PACKAGES.get(method, ()) if not find_spec(name)]:
        raise InputError(
            f"model: it is quantised with {method}. Run `pip install {' '.join(absent)}`."
        )
    if method == "bitsandbytes":
        import_bitsandbytes()
    if method in _UNPACKED:
        _settings(config)["dequantize"] = True


def import_bitsandbytes() -> None:
    """With `kernels` hidden, through which its first import would fetch code from the Hub."""
    if "bitsandbytes" in sys.modules or not find_spec("bitsandbytes"):
        return
    # It would advise installing what was hidden.
    logging.getLogger("bitsandbytes.backends").setLevel(logging.ERROR)
    modules: dict[str, Any] = sys.modules
    kernels, modules["kernels"] = modules.get("kernels"), None
    try:
        import_module("bitsandbytes")
    finally:
        del modules["kernels"]
        if kernels:
            modules["kernels"] = kernels


def stored_bytes(config: Any, usual: int) -> float:
    """The size of a weight on disk, as far as loading changes it."""
    return _UNPACKED.get(_method(config) or "", usual)
