"""Reading a model's folder: its configuration, its tokenizer and its weights."""

import json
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

from pdflow.errors import InputError
from pdflow.models.identity import WEIGHTS
from pdflow.models.local import hardware, quantised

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
    quantised.prepare(config)
    return config


def _is_causal(config: Any) -> bool:
    """transformers also loads BERT as a causal model, where it sees the answer that it scores."""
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


def loaded_bytes(folder: Path, config: Any, dtype: torch.dtype) -> float:
    """About how much memory the weights will take."""
    stored = sum(file.stat().st_size for file in folder.glob(WEIGHTS))
    usual = (config.dtype or torch.float16).itemsize
    return float(stored * dtype.itemsize / quantised.stored_bytes(config, usual))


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
        if hardware.is_out_of_memory(error):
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
