"""Tiny random-weight models and a tokenizer, built without a download."""

import functools

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    PreTrainedTokenizerFast,
)

from pdflow.prompts.builtin import BUILT_IN

VOCABULARY = 420
CHATML = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
_WINDOW = {"sliding_window": 24}
_MIXED = {**_WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
# A name, with the model type and what sets it apart.
SHARING = {
    "llama": ("llama", {}),
    "mistral": ("mistral", _WINDOW),
    "qwen2": ("qwen2", {**_MIXED, "use_sliding_window": True}),
    "qwen3": ("qwen3", {"head_dim": 16}),
    "gemma": ("gemma", {"head_dim": 32}),
    "gemma2": ("gemma2", {**_MIXED, "head_dim": 16, "attn_logit_softcapping": None}),
    "gemma3": ("gemma3_text", {**_MIXED, "head_dim": 16}),
    "falcon": ("falcon", {}),
    "falcon-40b": ("falcon", {"new_decoder_architecture": True, "num_kv_heads": 2}),
    "gpt2": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    "phi3": ("phi3", _WINDOW),
    "granite": ("granite", {"attention_multiplier": 0.1, "logits_scaling": 2.0}),
    "olmo2": ("olmo2", {}),
    "smollm3": ("smollm3", {}),
}
_DYNAMIC = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 10000.0}
NOT_SHARING = {
    "ALiBi": ("falcon", {"alibi": True}),
    "soft-capped": ("gemma2", {"head_dim": 16}),
    "rotary": ("llama", {"rope_parameters": _DYNAMIC}),
    "mamba": ("mamba", {}),
}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
_LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
_QWEN_MOE = {**_EXPERTS, "shared_expert_intermediate_size": 32}
_GEMMA4 = {
    **_WINDOW,
    "head_dim": 16,
    "global_head_dim": 32,
    "num_hidden_layers": 4,
    "layer_types": _MIXED["layer_types"] * 2,
    "vocab_size_per_layer_input": VOCABULARY,
    "hidden_size_per_layer_input": 8,
    "num_kv_shared_layers": 2,
    "final_logit_softcapping": 30.0,
}
_GEMMA4_EXPERTS = {
    **_GEMMA4,
    **{"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 32},
    **{"attention_k_eq_v": True, "num_global_key_value_heads": 1, "num_kv_shared_layers": 0},
    "use_bidirectional_attention": "vision",
}
_BY_POSITION = {
    **{"rope_type": "yarn", "rope_theta": 10000.0, "factor": 128.0},
    **{"original_max_position_embeddings": 16, "llama_4_scaling_beta": 0.3},
}
_QWEN3_5 = {
    "layer_types": ["linear_attention", "full_attention"],
    **{"head_dim": 32, "linear_key_head_dim": 16, "linear_value_head_dim": 16},
    **{"linear_num_key_heads": 2, "linear_num_value_heads": 4},
}
# With `inside`, the type is a multimodal one around that text model.
NEWER_SHARING = {
    "gemma3": ("gemma3", {"inside": "gemma3_text", **_MIXED, "head_dim": 16}),
    "gemma4": ("gemma4", {"inside": "gemma4_text", **_GEMMA4}),
    "gemma4-experts": ("gemma4", {"inside": "gemma4_text", **_GEMMA4_EXPERTS}),
    "mistral-small-3": ("mistral3", {"inside": "mistral", "head_dim": 16}),
    "ministral-3": (
        "mistral3",
        {"inside": "ministral3", "head_dim": 16, "rope_parameters": _BY_POSITION},
    ),
    "mixtral": ("mixtral", {**_LOCAL_EXPERTS, **_WINDOW}),
    "qwen2-moe": ("qwen2_moe", _QWEN_MOE),
    "qwen3-moe": ("qwen3_moe", {**_EXPERTS, **_WINDOW, "use_sliding_window": True}),
    "olmoe": ("olmoe", _EXPERTS),
    "granite-moe": ("granitemoe", _LOCAL_EXPERTS),
}
NEWER_NOT_SHARING = {
    "qwen3.5": ("qwen3_5", {"inside": "qwen3_5_text", **_QWEN3_5}),
    "qwen3.5-moe": (
        "qwen3_5_moe",
        {
            "inside": "qwen3_5_moe_text",
            **_QWEN3_5,
            **_EXPERTS,
            "shared_expert_intermediate_size": 32,
        },
    ),
    "qwen2-moe-window": ("qwen2_moe", {**_QWEN_MOE, **_MIXED, "use_sliding_window": True}),
    "gpt-oss": ("gpt_oss", {**_LOCAL_EXPERTS, **_MIXED, "head_dim": 16}),
}
_VISION = {
    **{"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "depth": 1},
    **{"num_attention_heads": 2, "num_key_value_heads": 2, "num_heads": 2, "head_dim": 8},
    **{"image_size": 32, "patch_size": 8, "out_hidden_size": 64, "position_embedding_size": 16},
}


def tokenizer(template=CHATML):
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_trained()),
        bos_token="<s>",
        eos_token="</s>",
        chat_template=template,
    )


@functools.cache
def _trained():
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trained.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = [prompt.system + prompt.user for prompt in BUILT_IN.values()]
    trained.train_from_iterator([*texts, *["Round 1: Player 1: Cooperate, Defect"] * 9], trainer)
    return trained.to_str()


def network(kind="llama", seed=0, inside=None, **changes):
    sizes = {
        "vocab_size": VOCABULARY,
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 2048,
        # Large enough that attention is far from even, so a wrong mask shows.
        "initializer_range": 0.15,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    torch.manual_seed(seed)
    config = AutoConfig.for_model(inside or kind, **sizes | changes)
    if inside:
        parts = {"text_config": config.to_dict(), "vision_config": dict(_VISION)}
        model = AutoModelForImageTextToText.from_config(AutoConfig.for_model(kind, **parts))
    else:
        model = AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        if name.endswith(".bias"):
            torch.nn.init.normal_(parameter, std=0.1)
    return model.eval()


def save(folder, kind="llama", seed=0, template=CHATML, **changes):
    network(kind, seed, **changes).save_pretrained(folder)
    tokenizer(template).save_pretrained(folder)
    return folder
