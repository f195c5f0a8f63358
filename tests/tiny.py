"""Tiny random-weight models and a tokenizer, built without a download."""

import functools

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from pdflow.language.builtin import BUILT_IN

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


def network(kind="llama", seed=0, **changes):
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
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **sizes | changes))
    for name, parameter in model.named_parameters():
        if name.endswith(".bias"):
            torch.nn.init.normal_(parameter, std=0.1)
    return model.eval()


def save(folder, kind="llama", seed=0, template=CHATML, **changes):
    network(kind, seed, **changes).save_pretrained(folder)
    tokenizer(template).save_pretrained(folder)
    return folder
