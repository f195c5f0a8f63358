"""Remembered pieces give exactly the tokens of a whole text, or are not used."""

import functools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, trainers
from tokenizers import pre_tokenizers as pre
from transformers import PreTrainedTokenizerFast

from pdflow.models.local.tokenizer import SPLITS, Encoder, may_cut

PIECES = [
    *("Round", "round", "Defect", "a", "b", "I", "1", "23", "4567", "'s", "'", "<s>", "[x]"),
    *(" ", " ", " ", " ", "  ", "\n", "\r\n", "\t", "\u00a0", "▁", "Ġ", *",.:;?!/>"),
    *("é", "\u0301", "\u212a", "协作" * 3, "😀"),
]
ALPHABET = sorted({*pre.ByteLevel.alphabet(), *"".join(PIECES)})
BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
WORDS = pre.ByteLevel(add_prefix_space=False)
MARKS = normalizers.Replace(" ", "▁")
UNSPLIT = pre.Metaspace(prepend_scheme="first", split=False)
# A pre-tokenizer, and what else sets the tokenizer apart.
CUT = {
    "gpt2": (WORDS, {}),
    "prefixed": (pre.ByteLevel(add_prefix_space=True), {}),
    "smollm2": (pre.Sequence([pre.Digits(individual_digits=True), WORDS]), {}),
    **{
        f"split-{n}": (
            pre.Sequence([pre.Split(Regex(pattern), "isolated"), BYTES]),
            {"normalizer": normalizers.NFC()},
        )
        for n, pattern in enumerate(SPLITS)
    },
    "inverted": (pre.Sequence([pre.Split(Regex(SPLITS[-1]), "removed", True), BYTES]), {}),
    "llama2": (UNSPLIT, {"by_word": True}),
    "gemma": (pre.Split(" ", "merged_with_previous"), {"normalizer": MARKS, "by_word": True}),
    "phi3": (UNSPLIT, {"by_word": True, "added": AddedToken("[x]", lstrip=True, rstrip=True)}),
}
WHOLE = {
    "merges words": (UNSPLIT, {}),
    "unsplit bytes": (BYTES, {}),
    "other split": (pre.Sequence([pre.Split(Regex(r"\S+ ?"), "isolated"), BYTES]), {}),
    "prepends": (None, {"normalizer": normalizers.Sequence([normalizers.Prepend("▁"), MARKS])}),
    "strips": (WORDS, {"normalizer": normalizers.Strip()}),
    "added phrase": (WORDS, {"added": AddedToken("a b")}),
    "swallows a space": (WORDS, {"added": AddedToken("Round", rstrip=True)}),
}


@functools.cache
def trained(name):
    splitter, changes = (CUT | WHOLE)[name]
    made, chance = Tokenizer(models.BPE()), random.Random(0)
    made.normalizer = changes.get("normalizer")
    made.pre_tokenizer = pre.Metaspace() if changes.get("by_word") else splitter
    trainer = trainers.BpeTrainer(
        vocab_size=700, special_tokens=["<s>"], initial_alphabet=ALPHABET, show_progress=False
    )
    made.train_from_iterator(["".join(chance.choices(PIECES, k=50)) for _ in range(60)], trainer)
    made.pre_tokenizer = splitter
    made.add_tokens([changes["added"]] if "added" in changes else [])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=made)
    return tokenizer, Encoder(tokenizer)


def test_only_what_cannot_see_across_a_cut_is_cut():
    assert [name for name in CUT | WHOLE if may_cut(trained(name)[0])] == list(CUT)


def test_a_class_with_its_own_way_to_encode_is_not_cut():
    class Infilling(PreTrainedTokenizerFast):
        def _encode_plus(self, text, **options):
            return super()._encode_plus(text[::-1], **options)

    assert not may_cut(Infilling(tokenizer_object=trained("gpt2")[0].backend_tokenizer))


@pytest.mark.parametrize("name", CUT | WHOLE)
@settings(max_examples=25)
@given(seed=st.integers(), length=st.sampled_from([0, 3, 30, 600]))
def test_pieces_give_the_tokens_of_the_whole(name, seed, length):
    (tokenizer, encoder), chance = trained(name), random.Random(seed)
    text, more = ("".join(chance.choices(PIECES, k=k)) for k in (length, 2))
    unspaced = text + "协作" * 300 + text
    settled = encoder.settled(text)
    one, other, start, end = encoder.encode([text, unspaced, text[:settled], text[settled:] + more])
    wholes = tokenizer([text, unspaced, text + more], add_special_tokens=False)["input_ids"]
    assert [one, other, start + end] == wholes


def test_a_further_round_tokenises_only_its_new_words(monkeypatch):
    encoder, given = Encoder(trained("smollm2")[0]), []
    history = "; ".join(f"Round {n}: Defect" for n in range(99))
    encoder.encode([history + "; Go?"])
    monkeypatch.setattr(encoder, "_whole", lambda texts: given.extend(texts) or [[]])
    encoder.encode([history + "; Round 99: Defect; Go?"])
    assert given == [" 99:"]
