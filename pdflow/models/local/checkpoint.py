"""Read a model's folder: configuration, tokenizer, weights (quantised too) and LoRA adapter."""

import json
import logging
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    GenerationConfig,
    PreTrainedTokenizerFast,
)
from transformers.quantizers.auto import AUTO_QUANTIZATION_CONFIG_MAPPING

from pdflow.errors import InputError, missing_package
from pdflow.models.identity import ADAPTER_WEIGHTS
from pdflow.models.local import hardware

_SAMPLE = "Round 1: we both\nplay"


def _unopened(error: Exception) -> InputError:
    return InputError(f"model: transformers cannot open it: {error}")


def read_config(folder: Path) -> Any:
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # transformers raises every kind for a broken file
        raise _unopened(error) from None
    if not (_is_causal(config) or _is_causal(config.get_text_config())):
        raise InputError(f"model: {config.model_type} is no causal language model. Use another.")
    _prepare_quantised(config)
    return config


def _is_causal(config: Any) -> bool:
    """Tell a causal model from one like BERT, which loads as one and sees the answer it scores."""
    encodes = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", 0)
    return type(config) in MODEL_FOR_CAUSAL_LM_MAPPING and not encodes


def read_tokenizer(folder: Path, config: Any) -> Any:
    try:
        # Mistral's own tokenizer, which is taken where it is installed, has no chat template.
        tokenizer = AutoTokenizer.from_pretrained(
            folder, config=config, trust_remote_code=False, mistral_format=False
        )
        # A wrong class, as some releases pick for DeepSeek-R1-Distill-Llama, drops every space.
        tokens = tokenizer.encode(_SAMPLE)
        is_whole = _SAMPLE in tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
        if not is_whole and (folder / "tokenizer.json").is_file():
            tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
        # A multimodal model may keep its template for its processor alone.
        if not tokenizer.chat_template and (kept := folder / "chat_template.json").is_file():
            tokenizer.chat_template = json.loads(kept.read_bytes())["chat_template"]
    except Exception as error:
        raise _unopened(error) from None
    # Without its files, a tokenizer still loads, and reads every text as nothing.
    if not set(tokenizer.encode("Round 1")) - set(tokenizer.all_special_ids):
        raise InputError(f"model: {folder} has no tokenizer. Save one beside the weights.")
    return tokenizer


def end_tokens(folder: Path, config: Any, tokenizer: Any) -> set[int]:
    declared = [config.get_text_config(), tokenizer]
    if (folder / "generation_config.json").is_file():
        try:
            declared.append(GenerationConfig.from_pretrained(folder))
        except Exception as error:
            raise _unopened(error) from None
    ends = [getattr(each, "eos_token_id", None) for each in declared]
    listed = [token for end in ends for token in (end if isinstance(end, list) else [end])]
    return {token for token in listed if token is not None}


def loaded_bytes(stored: int, config: Any, dtype: torch.dtype) -> float:
    """Estimate the memory that weights of `stored` bytes will take. If in doubt, say less."""
    method = _quantisation_method(config)
    if method and method not in _UNPACKED:
        return stored
    each = _UNPACKED.get(method or "", (config.dtype or torch.float32).itemsize)
    return float(stored * dtype.itemsize / each)


def read_weights(folder: Path, dtype: torch.dtype, device: torch.device) -> Any:
    transformers.utils.logging.disable_progress_bar()
    config = read_config(folder)
    # The default attention leaves out Gemma 2's soft cap, and so computes another model.
    capped = getattr(config.get_text_config(), "attn_logit_softcapping", None)
    kind = AutoModelForCausalLM if _is_causal(config) else AutoModelForImageTextToText
    try:
        loaded: Any = kind.from_pretrained(
            folder,
            config=config,
            dtype=dtype,
            # Each tensor goes straight to the device, so the host never holds them all.
            device_map={"": device},
            use_safetensors=True,
            trust_remote_code=False,
            # Or it would fetch code from the Hub, whose version no key holds.
            use_kernels=False,
            attn_implementation="eager" if capped else None,
            experts_implementation=None,
            output_loading_info=True,
        )
    except ImportError as error:
        raise InputError(f"model: it needs another package. {error}") from None
    except Exception as error:
        if hardware.is_device_error(error):
            raise
        raise InputError(
            f"model: the weights in {folder} cannot be read ({error}). Download them again, with "
            "`git lfs pull` if they were cloned."
        ) from None
    network, found = loaded
    if missing := sorted(found["missing_keys"]):
        # transformers would fill them with random numbers.
        raise InputError(f"model: {folder} lacks weights such as {missing[0]}. Use another.")
    if network.dtype != dtype:
        name = str(network.dtype).removeprefix("torch.")
        raise InputError(f'dtype: its format computes in {name} here. Set dtype = "{name}".')
    return network


_PACKAGES = {
    "bitsandbytes": ("bitsandbytes",),
    "compressed-tensors": ("compressed_tensors",),
    "awq": ("gptqmodel",),
    "gptq": ("gptqmodel", "optimum"),
}
"""The modules of each format, as pip names them too. transformers names those of the others."""
_UNPACKED = {"fp8": 1.0, "mxfp4": 0.53}
"""Bytes a weight, for formats that are unpacked since they would compute with code from the Hub."""
_NEEDS_HUB_CODE = ("eetq", "fbgemm_fp8", "metal", "nvfp4")


def _quantisation(config: Any) -> dict[str, Any]:
    places = (config, config.get_text_config())
    return next(filter(None, (getattr(each, "quantization_config", None) for each in places)), {})


def _quantisation_method(config: Any) -> str | None:
    settings = _quantisation(config)
    if settings.get("load_in_4bit") or settings.get("load_in_8bit"):
        return "bitsandbytes"
    return str(settings.get("quant_method")) if settings else None


def _prepare_quantised(config: Any) -> None:
    """Refuse what cannot be loaded, and mark in `config` what is to be unpacked."""
    if not (method := _quantisation_method(config)):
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
        _quantisation(config)["dequantize"] = True


def import_bitsandbytes() -> None:
    """Import bitsandbytes with `kernels` hidden, through which it would fetch code from the Hub."""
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


_ADAPTER_NAME = "default"


def read_adapter_config(folder: Path) -> Any:
    import_bitsandbytes()  # before peft does
    try:
        from peft import PeftConfig
    except ImportError:
        raise missing_package("peft", "adapter: it") from None
    try:
        config: Any = PeftConfig.from_pretrained(str(folder))
    except Exception as error:
        raise InputError(f"adapter: peft cannot read its adapter_config.json: {error}") from None
    # The others act outside the layers, or on some tokens only. Megatron's names code to import.
    unusual = ("alora_invocation_tokens", "layer_replication", "megatron_config")
    if config.peft_type != "LORA" or any(getattr(config, name, None) for name in unusual):
        raise InputError(
            "adapter: it is no plain LoRA adapter. Merge it into its model, and give that as model."
        )
    config.inference_mode = True
    return config


def adapted(network: Any, folder: Path) -> Any:
    """Put a LoRA adapter on a loaded model, whole or not at all."""
    config = read_adapter_config(folder)
    from peft import PeftModel

    # Qwen3.5 loads as its text model alone, and is often tuned whole.
    is_whole = any(name.endswith("language_model") for name, _ in network.named_modules())
    renamed = None if is_whole else {r"^model\.language_model\.": "model."}
    if not (folder / ADAPTER_WEIGHTS).is_file():
        raise InputError(f"adapter: it has no {ADAPTER_WEIGHTS}. Save it with safetensors.")
    try:
        wrapped = PeftModel(network, config, _ADAPTER_NAME)
        found = wrapped.load_adapter(
            str(folder), _ADAPTER_NAME, torch_device=str(network.device), key_mapping=renamed
        )
        # peft only warns of these, and would play the bare model.
        strays = [*found.unexpected_keys, *found.missing_keys]
        problem = strays and f"{strays[0]} is in only one of them"
    except Exception as error:
        if hardware.is_device_error(error):
            raise
        problem = " ".join(str(error).split())[:300]
    if problem:
        base = config.base_model_name_or_path or "the model that it was trained on"
        raise InputError(f"adapter: it does not fit this model ({problem}). Give {base} as model.")
    # Merged into narrower weights, much of a small change would be rounded away.
    if network.dtype == torch.float32 and not getattr(network, "is_quantized", False):
        return wrapped.merge_and_unload().eval()
    return wrapped.get_base_model().eval()
