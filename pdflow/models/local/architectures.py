"""Whether a model can share a tree of prefixes, and what its keys and values look like."""

from typing import Any

import torch

from pdflow.models.local.attention import attending, replaced

# Each is held against the reference path in the tests. Another may mix tokens outside attention.
SHARING = (
    *("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text"),
    *("falcon", "gpt2", "phi3", "granite", "olmo2", "smollm3", "gemma4_text", "ministral3"),
    *("mixtral", "qwen2_moe", "qwen3_moe", "olmoe", "granitemoe"),
    *("gemma3", "gemma4", "mistral3"),  # around one of the above
)


class CannotShareError(Exception):
    """Its message is the reason."""


def key_shapes(model: Any) -> dict[Any, torch.Size]:
    """Heads and their size, for each attention module."""
    config = model.config.get_text_config()
    layers = getattr(config, "layer_types", None) or ()
    if "linear_attention" in layers:
        raise CannotShareError(f"{config.model_type} has layers that keep one state for a prompt")
    for kind in (model.config.model_type, config.model_type):
        if kind not in SHARING:
            raise CannotShareError(f"the architecture {kind} is not known to be safe")
    if getattr(config, "alibi", False):
        raise CannotShareError("ALiBi takes positions from the mask")
    if getattr(config, "attn_logit_softcapping", None):
        raise CannotShareError("its attention is soft-capped")
    if getattr(config, "use_bidirectional_attention", None) not in (None, False, "vision"):
        raise CannotShareError("its attention is not causal")
    if any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope")):
        raise CannotShareError("its rotary embedding changes with the prompt's length")

    shapes, windows = {}, []

    def note(
        module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, **options: Any
    ) -> torch.Tensor:
        shapes[module] = key[0, :, 0].shape
        windows.append(options.get("sliding_window"))
        return query.transpose(1, 2)

    token = torch.zeros(1, 1, dtype=torch.long, device=model.device)
    if model._can_set_attn_implementation():
        with replaced(model), attending(note):
            model(input_ids=token, position_ids=token, use_cache=False)
    if len(shapes) != config.num_hidden_layers:
        raise CannotShareError("this transformers release does not let its attention be replaced")
    if "sliding_attention" in layers and not any(windows):
        raise CannotShareError("its sliding window is known only to its mask")
    return shapes
