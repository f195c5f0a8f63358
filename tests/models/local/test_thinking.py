"""A thought before the answer, in each way that models mark it."""

import attrs
import pytest
import torch

import pdflow
import tiny
from pdflow.models.local import tree
from pdflow.models.local.chat import Chat
from pdflow.models.local.host import Engine
from pdflow.players import decoding
from pdflow.runner.live import logger
from pdflow.runs.stored import StoredRun
from pdflow_cache.request import Message, Request, Sampling
from support import identity

pytestmark = pytest.mark.filterwarnings("ignore:.*(thought cut off|shares no prefixes)")
LABELS = ("Cooperate", "Defect")
PROMPT = "<s>user\nWell?</s>\n<s>assistant\n"
QWEN3 = tiny.CHATML + "{{ '' if enable_thinking else '<think>\n\n</think>\n\n' }}"
R1 = tiny.CHATML + "{# </think> #}{{ '<think>\n' }}"
GEMMA4 = tiny.CHATML + "{{ '' if enable_thinking else '<|channel>thought\n<channel|>' }}"
HARMONY = tiny.CHATML + "{# <|channel|> #}"
MISTRAL = tiny.CHATML + "{# [THINK] #}"
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"


def greedy(tokens):
    return Sampling(0, 1, 0, tokens, None, None)


def asking(limit=90, opening="", answers=LABELS):
    sampling = None if answers else greedy(20)
    messages = (Message("user", "Well?"),)
    return Request(identity(), messages, opening, answers, sampling, thought=greedy(limit))


@pytest.fixture
def answer(monkeypatch):
    """A tiny model that is made to write each of `texts` in turn."""

    def answer(request, template, *texts):
        tokenizer, scripts = tiny.tokenizer(template), []

        def scripted(logits, samplings, step):
            if not step:
                scripts.append(tokenizer.encode(texts[len(scripts)]))
            return torch.tensor([scripts[-1][step]])

        monkeypatch.setattr(tree, "drawn", scripted)
        engine = Engine(tiny.network(), Chat(tokenizer, None, {2}), 2**20, logger())
        return engine.answer([request])[0]

    return answer


@pytest.mark.parametrize(
    ("template", "start", "written"),
    [
        (QWEN3, "<think>", "\nI might Defect.\n</think>\n"),
        (R1, "<think>\n", "I might Defect.\n</think>\n\n"),
        (GEMMA4, "<|channel>thought\n", "I might Defect.<channel|>"),
        (HARMONY, "<|channel|>analysis<|message|>", "I might Defect." + FINAL),
        (MISTRAL, "[THINK]", "I might Defect.[/THINK]"),
    ],
    ids=["qwen3", "r1", "gemma4", "gpt-oss", "mistral"],
)
def test_answers_are_scored_after_the_thought(answer, template, start, written):
    done = answer(asking(opening="['"), template, written + "Cooperate, I say")
    assert done.rendered_prompt == PROMPT + start + written + "['"
    assert (done.reasoning, done.thought_cut, done.text) == ("I might Defect.", False, None)
    tokenizer = tiny.tokenizer()
    assert done.prompt_tokens == len(tokenizer.encode(PROMPT + start))
    known = len(tokenizer.encode(done.rendered_prompt))
    for label, score in zip(LABELS, done.scores, strict=True):
        tokens = torch.tensor(tokenizer.encode(done.rendered_prompt + label))
        each = tiny.network()(tokens[None]).logits[0].log_softmax(-1).gather(1, tokens[1:, None])
        assert score == pytest.approx(each[known - 1 :].sum().item(), abs=1e-4)


@pytest.mark.parametrize(
    ("thought", "limit", "is_cut"),
    [
        ("Defect</think>\n\nSo", 90, False),
        ("Defect</s>", 90, False),
        ("Defect" + "#" * 30, 20, True),
    ],
    ids=["ends", "ends its turn", "cut"],
)
def test_a_reply_holds_no_thought_and_has_its_own_limit(answer, thought, limit, is_cut):
    done = answer(asking(limit, answers=None), QWEN3, thought, "Cooperate</s>")
    assert (done.text, done.finish_reason, done.thought_cut) == ("Cooperate", "stop", is_cut)
    assert done.reasoning.rstrip("#") == "Defect"
    assert done.rendered_prompt.endswith("</think>\n\n")
    assert not is_cut or done.reply_tokens == limit + len(tiny.tokenizer().encode("Cooperate"))


def test_a_cut_thought_is_closed_as_its_template_closes_one(answer):
    smollm3 = QWEN3.replace("</think>\n\n", "</think>\n")
    assert answer(asking(8), smollm3, "#" * 9).rendered_prompt.endswith("#\n</think>\n")


def test_a_thought_counts_towards_the_context():
    (job,) = Chat(tiny.tokenizer(QWEN3), None, set()).jobs([asking()])
    with pytest.raises(pdflow.InputError, match="the tokens for thinking"):
        Chat(tiny.tokenizer(QWEN3), job.length, set()).jobs([asking()])


def test_a_model_that_always_thinks_is_not_scored_without_a_thought():
    chat, bare = Chat(tiny.tokenizer(HARMONY), None, set()), attrs.evolve(asking(), thought=None)
    with pytest.raises(pdflow.InputError, match="Set thinking = true"):
        chat.render(bare)
    assert chat.render(attrs.evolve(bare, opening="<|channel|>final<|message|>"))


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("model"), template=QWEN3)


@pytest.mark.parametrize("mode", ["choice", "generate"])
def test_a_run_that_thinks_replays_and_regenerates(play_as, regenerate, thinker, tmp_path, mode):
    keys = {"model": thinker, "thinking": 8, "mode": mode, "max_new_tokens": 2, "retries": 1}
    run = play_as(keys, top={"games": 2, "rounds": 1})
    thoughts = [entry.completion.reasoning for entry in StoredRun(run.path).entries.values()]
    assert len(set(thoughts)) == len(thoughts) == (2 if mode == "choice" else 6)
    assert pdflow.replay(run).digest == run.digest
    assert regenerate(run).agreed == 2
    plain = play_as(
        keys, top={"games": 2, "rounds": 1}, name="plain", cache=tmp_path / "b", pool_mb=0
    )
    assert [e.completion.reasoning for e in StoredRun(plain.path).entries.values()] == thoughts


def test_the_report_says_that_thoughts_were_cut(play_as, thinker):
    with pytest.warns(UserWarning, match="thought cut off") as caught:
        run = play_as({"model": thinker, "thinking": 8})
    assert (run.computed, sum("cut off" in str(each.message) for each in caught)) == (2, 1)
    report = run.report()
    assert [row["truncated_rate"] for row in report["replies"]] == [1]
    assert "a thought at the limit for thinking" in str(report["warnings"])
    assert "a thought of up to 8 tokens" in str(report["methods"])


def test_thinking_is_a_factor(play_as, thinker):
    run = play_as({"model": thinker}, top={"vary": {"thinking": [False, 8]}, "rounds": 1})
    entries = StoredRun(run.path).entries.values()
    assert [entry.completion.reasoning is None for entry in entries] == [True, False]
    assert play_as({"model": thinker}, top={"rounds": 1}, name="without").computed == 0


def test_a_thought_is_cut_only_where_the_user_gave_its_length(play_as, thinker, monkeypatch):
    monkeypatch.setattr(decoding, "THOUGHT_TOKENS", 8)
    with pytest.raises(pdflow.PlayError, match=r"still thinking after 8 tokens. Set thinking = 8"):
        play_as({"model": thinker, "thinking": True}, top={"rounds": 1})
    assert play_as({"model": thinker, "thinking": 8}, top={"rounds": 1}, name="cut").computed == 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"thinking": True}, "no place for a thought"),
        ({"thinking": "yes"}, "is not true, false"),
        ({"thinking": 1}, "is not true, false"),
        ({"thinking": True, "base_url": "http://127.0.0.1:9/v1"}, "for a local model"),
    ],
)
def test_thinking_that_cannot_be_had_is_refused(play_as, tmp_path, keys, message):
    with pytest.raises(pdflow.InputError, match=f"thinking: .*{message}"):
        play_as({"model": str(tiny.save(tmp_path / "model")), **keys})
    assert not (tmp_path / "run").exists()
