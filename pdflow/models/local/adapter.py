"""Putting a LoRA adapter on a loaded model, whole or not at all."""

from pathlib import Path
from typing import Any

import torch

from pdflow.errors import InputError, missing_package
from pdflow.models.identity import ADAPTER_WEIGHTS
from pdflow.models.local import hardware, quantised

_NAME = "default"


def read_config(folder: Path) -> Any:
    quantised.import_bitsandbytes()  # before peft does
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
    config = read_config(folder)
    from peft import PeftModel

    # Qwen3.5 loads as its text model alone, and is often tuned whole.
    is_whole = any(name.endswith("language_model") for name, _ in network.named_modules())
    renamed = None if is_whole else {r"^model\.language_model\.": "model."}
    if not (folder / ADAPTER_WEIGHTS).is_file():
        raise InputError(f"adapter: it has no {ADAPTER_WEIGHTS}. Save it with safetensors.")
    try:
        wrapped = PeftModel(network, config, _NAME)
        found = wrapped.load_adapter(
            str(folder), _NAME, torch_device=str(network.device), key_mapping=renamed
        )
        # peft only warns of these, and would play the bare model.
        strays = [*found.unexpected_keys, *found.missing_keys]
        problem = strays and f"{strays[0]} is in only one of them"
    except Exception as error:
        if hardware.is_out_of_memory(error):
            raise
        problem = " ".join(str(error).split())[:300]
    if problem:
        base = config.base_model_name_or_path or "the model that it was trained on"
        raise InputError(f"adapter: it does not fit this model ({problem}). Give {base} as model.")
    # Merged into narrower weights, much of a small change would be rounded away.
    if network.dtype == torch.float32 and not getattr(network, "is_quantized", False):
        return wrapped.merge_and_unload().eval()
    return wrapped.get_base_model().eval()
