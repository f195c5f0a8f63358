"""What each version of the renderer and the sampler does.

If one of these fails, cached answers no longer match the code. Raise the version in
pdflow/models/identity.py, and add its line below. Never change the line of a version.
"""

from itertools import product

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

import tiny
from pdflow.models.identity import RENDERER, SAMPLER
from pdflow.models.local.chat import Chat, Reply
from pdflow.models.local.sampling import next_tokens
from pdflow_cache.canonical import sha256
from pdflow_cache.request import Message, Request, Sampling
from support import identity

RENDERED = {1: "91d6717c6900446e"}
DRAWN = {1: "f8912119f59593f5"}
ENDED = {1: "d287591b96010d83"}

MESSAGES = (Message("system", "Rules.\n"), Message("user", " So far:\n\nnothing. Well? "))
WORDS = "{{ messages | map(attribute='content') | join(' ') }}"
TEMPLATES = [
    tiny.CHATML,
    None,
    "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + WORDS,
    "{{ messages[-1].content | trim }}",
    "{{ date_string }} {{ strftime_now('%Y-%m-%d %a %H') }} {{ enable_thinking }}" + WORDS,
    WORDS + "{{ '<think>\n' }}",
    "{% for m in messages %}{% if m.role == 'assistant' %} {{ m.content }}</s>"
    "{% else %}[INST] {{ m.content }} [/INST]{% endif %}{% endfor %}",
]


def tokenizer(template):
    """Not trained, so that no library's version changes it. Its merges span a prompt's end."""
    merges = [("Ġ", "C"), ("'", "D"), ("Ċ", "D")]
    tokens = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    made = Tokenizer(models.BPE({token: n for n, token in enumerate(tokens)}, merges))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    made.decoder = decoders.ByteLevel()
    ends = {"bos_token": "<s>", "eos_token": "</s>"}
    return PreTrainedTokenizerFast(tokenizer_object=made, chat_template=template, **ends)


def test_the_renderer_gives_the_tokens_of_its_version():
    seen = []
    for template, opening in product(TEMPLATES, ["", "['", "I say:"]):
        request = Request(identity(), MESSAGES, opening, ("Cooperate", "Defect"), None)
        (job,) = Chat(tokenizer(template), None, set()).jobs([request])
        seen.append([job.rendered, job.tokens, job.answers])
    assert sha256(seen)[:16] == RENDERED[RENDERER]


def test_the_sampler_draws_the_tokens_of_its_version():
    logits = (torch.arange(700) * 37 % 701) / 64
    settings = product([0, 0.5, 1.5], [1, 0.8], [0, 40], range(4))
    samplings = [Sampling(heat, top_p, top_k, 8, seed, 1) for heat, top_p, top_k, seed in settings]
    drawn = [next_tokens(logits.expand(len(samplings), -1), samplings, step) for step in range(3)]
    assert sha256(drawn)[:16] == DRAWN[SAMPLER]


def test_the_sampler_ends_a_reply_where_its_version_does():
    seen = []
    for template, text in product(TEMPLATES[:2], ["C</s>D", "D <s>.\nUser: more", "C" * 30]):
        chat, reply = Chat(tokenizer(template), None, set()), Reply()
        (job,) = chat.jobs([Request(identity(), MESSAGES, "", None, Sampling(0, 1, 0, 20, 0, 1))])
        for token in tokenizer(template).encode(text):
            if not reply.finish_reason:
                chat.extend(job, reply, token)
        completion = chat.completion(job, reply)
        seen.append([completion.text, completion.finish_reason, completion.reply_tokens])
    assert sha256(seen)[:16] == ENDED[SAMPLER]
