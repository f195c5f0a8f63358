"""The GPU tests, then paper-small on three random-weight 3B models beside a loop. No download."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import baselines
import playing
from playing import FREE, RANDOM_WEIGHTS
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

from pdflow.prompts.builtin import BUILT_IN

TESTS = Path(__file__).parents[1] / "tests" / "models" / "local"
CHATML = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
REPLY = 10
"""Random weights never end a reply. A real answer under `tom` has about this many tokens."""


def own_tokenizer():
    """It has a token for each word of the prompts, as a large vocabulary nearly does."""
    texts = [prompt.system + prompt.user for prompt in BUILT_IN.values()]
    history = "system\nuser\nassistant\nRound 1: Player 1: Cooperate, Player 2: Defect 'Cooperate'"
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(
        [*texts, history], min_frequency=1, special_tokens=["<s>", "</s>"], show_progress=False
    )
    ends = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "</s>"}
    return PreTrainedTokenizerFast(tokenizer_object=trained, chat_template=CHATML, **ends)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shape", choices=playing.SHAPES, default="3b")
    options = parser.parse_args()
    device = options.device
    playing.introduce(device)
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "gpu", TESTS], check=False)
    tokenizer = own_tokenizer()
    with tempfile.TemporaryDirectory() as scratch:
        models = [
            playing.random_model(Path(scratch, str(seed)), options.shape, tokenizer, device, seed)
            for seed in range(3)
        ]

        def play(decoding, **size):
            players = [playing.local(model, "bfloat16") for model in models]
            return playing.play(scratch, players, device, decoding, **size)

        play(RANDOM_WEIGHTS, games=1, rounds=1)  # the first kernels load slowly
        run, seconds = play(FREE | {"max_new_tokens": REPLY})
        print(f"paper-small, free replies: {seconds:.1f} s", flush=True)
        model = AutoModelForCausalLM.from_pretrained(models[0], dtype="bfloat16").to(device)
        loop, timed = baselines.loop(model, tokenizer, playing.prompts_by_round(run), REPLY)
        print(f"a loop ({timed} calls timed): {loop:.0f} s, {loop / seconds:.1f}x", flush=True)
        del model
        print(f"paper-small, scored answers: {play(RANDOM_WEIGHTS)[1]:.1f} s")
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
