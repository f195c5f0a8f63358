"""The kinds of chat template that the study's models have."""

from datetime import datetime

import attrs
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

import pdflow
import tiny
from pdflow.models.local.chat import Chat, Reply
from pdflow.models.local.tokenizer import ChatTemplate
from pdflow_cache.request import Hint, Message, Request, Sampling, TemplateOptions
from support import identity

MESSAGES = (Message("system", "Rules."), Message("user", "History. Question?"))
GREEDY = Sampling(0, 1, 0, 40, None, None)
TRANSCRIPT = "{% for m in messages %}\n\nUser: {{ m.content }}{% endfor %}\n\nAssistant:"
WORDS = "{{ messages | map(attribute='content') | join(' ') }}"
INST = (
    "{% for m in messages %}{% if m.role == 'assistant' %} {{ m.content }}</s>"
    "{% else %}[INST] {{ m.content }} [/INST]{% endif %}{% endfor %}"
)


def request(opening="", answers=None):
    return Request(identity(), MESSAGES, opening, answers, None if answers else GREEDY)


def chat(template=tiny.CHATML, context=None):
    return Chat(tiny.tokenizer(template), context, {2})


@pytest.mark.parametrize(
    ("template", "rendered"),
    [
        (tiny.CHATML, "<s>system\nRules.</s>\n<s>user\nHistory. Question?</s>\n<s>assistant\n"),
        (None, "Rules.\n\nUser: History. Question?\n\nAssistant:"),
        (
            "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
            "{{ messages[0].content }}",
            "Rules.\n\nHistory. Question?",
        ),
        ("{{ messages[-1].content }}", "Rules.\n\nHistory. Question?"),
        (
            "{% if date_string is not defined %}{% set date_string = strftime_now('%d') %}"
            "{% endif %}{{ date_string }} " + WORDS,
            "26 Jul 2024 Rules. History. Question?",
        ),
        ("{{ strftime_now('%Y-%m-%d') }} " + WORDS, "2024-07-26 Rules. History. Question?"),
        (WORDS + "{{ '<think>' if enable_thinking is not false }}", "Rules. History. Question?"),
        (WORDS + "{{ '<think>\n' }}", "Rules. History. Question?<think>\n\n</think>\n\n"),
    ],
    ids=["usual", "none", "refuses system", "drops system", "date", "clock", "thinks", "always"],
)
def test_rendering(template, rendered):
    assert chat(template).render(request()) == rendered


@pytest.mark.parametrize(
    "start",
    [
        "\n",
        "  {% if true %}{% endif %}",
        "{{ [bos_token, eos_token, pad_token is defined, tools, documents] | tojson }}",
        "{% set seen = namespace(all=messages) %}{% generation %}{{ seen.all }}{% endgeneration %}",
    ],
)
def test_a_template_renders_as_it_does_in_transformers(start):
    template = start + tiny.CHATML
    messages = [{"role": m.role, "content": m.content} for m in MESSAGES]
    own = tiny.tokenizer(template).apply_chat_template(
        messages, tokenize=False, add_generation_prompt=True
    )
    assert chat(template).render(request()) == own


@pytest.mark.parametrize("template", [None, "{{ bos_token }}{{ messages[0].content }}"])
def test_a_prompt_starts_with_one_start_token(template):
    tokenizer = tiny.tokenizer(template)
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 1)]
    )
    (job,) = Chat(tokenizer, None, set()).jobs([request()])
    assert (job.tokens[0], job.tokens.count(1)) == (1, 1)


@pytest.mark.parametrize(
    ("template", "opening", "ending"),
    [(tiny.CHATML, "", "assistant\n"), (None, "", "Assistant: "), (tiny.CHATML, "I ", "\nI ")],
)
def test_answers_have_the_tokens_that_the_whole_text_has(template, opening, ending):
    tokenizer, answers = tiny.tokenizer(), ("Cooperate", "Defect")
    (job,) = chat(template).jobs([request(opening, answers)])
    for text, tokens in zip(answers, job.answers, strict=True):
        whole = tokenizer.decode(job.tokens + tokens)
        assert whole.endswith(ending + text)
        assert tokenizer.encode(whole) == job.tokens + tokens


@pytest.mark.parametrize(
    ("opening", "answers", "pieces"),
    [
        ("", ("Cooperate", "Defect"), [["▁Cooperate"], ["▁Defect"]]),
        ("I ", ("Cooperate", "Defect"), [["▁Cooperate"], ["▁Defect"]]),
        ("[", ("]", "["), [["]"], ["["]]),
    ],
)
def test_a_reply_starts_with_the_space_that_the_template_gives_it(opening, answers, pieces):
    trained = Tokenizer(models.BPE(unk_token="<unk>"))
    trained.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Metaspace(prepend_scheme="first"), pre_tokenizers.Punctuation()]
    )
    trained.decoder = decoders.Metaspace()
    trainer = trainers.BpeTrainer(special_tokens=["<unk>", "</s>"], show_progress=False)
    trained.train_from_iterator(["[/INST] I Cooperate Defect"], trainer)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=trained, chat_template=INST)
    (job,) = Chat(tokenizer, None, set()).jobs([request(opening, answers)])
    assert job.rendered.endswith(f"[/INST] {opening}" if opening else "[/INST]")
    assert list(map(tokenizer.convert_ids_to_tokens, job.answers)) == pieces


def test_only_the_history_lasts():
    (job,) = chat().jobs([attrs.evolve(request(), hint=Hint(tail=" Question?"))])
    assert tiny.tokenizer().decode(job.tokens[: job.reusable]).strip().endswith("History.")


@pytest.mark.parametrize(
    ("template", "written", "text"),
    [
        (TRANSCRIPT, " Defect\nUser: And now?", " Defect"),
        (TRANSCRIPT, " Defect\nUser ", " Defect"),
        (tiny.CHATML, "Defect</s>more", "Defect"),
        (tiny.CHATML.replace("</s>", "<unk>"), "Defect<unk>more", "Defect"),
    ],
)
def test_a_reply_ends_with_its_turn(template, written, text):
    speaker, reply = chat(template), Reply()
    (job,) = speaker.jobs([request()])
    for token in tiny.tokenizer().encode(written):
        if not reply.finish_reason:
            speaker.extend(job, reply, token)
    completion = speaker.completion(job, reply)
    assert (completion.text, completion.finish_reason) == (text, "stop")


def test_the_reply_counts_towards_the_context():
    (job,) = chat().jobs([request()])
    assert chat(context=len(job.tokens) + 40).jobs([request()]) == [job]
    with pytest.raises(pdflow.InputError, match="history_window"):
        chat(context=len(job.tokens) + 39).jobs([request()])


TURNS = (*MESSAGES, Message("assistant", "Defect"), Message("user", "And now?"))
NO_SYSTEM = (
    "{% for m in messages %}{% if (m.role == 'user') != (loop.index0 is even) %}"
    "{{ raise_exception('Roles must alternate') }}{% endif %}{% endfor %}"
)
# As Qwen3 does, it ends the prompt with an empty thought that no earlier turn has.
REWRITING = tiny.CHATML.replace("m.content", "m.content.split('</think>')[-1]") + (
    "{{ '<think></think>' if add_generation_prompt }}"
)


def turns(*messages, **more):
    return Request(identity(), messages, "", ("Cooperate", "Defect"), None, **more)


@pytest.mark.parametrize(
    ("template", "rendered"),
    [
        (
            None,
            "Rules.\n\nUser: History. Question?\n\nAssistant: Defect\n\nUser: And now?\n\n"
            "Assistant:",
        ),
        (
            NO_SYSTEM + INST,
            "[INST] Rules.\n\nHistory. Question? [/INST] Defect</s>[INST] And now? [/INST]",
        ),
        (
            REWRITING,
            "<s>system\nRules.</s>\n<s>user\nHistory. Question?</s>\n<s>assistant\nDefect</s>\n"
            "<s>user\nAnd now?</s>\n<s>assistant\n<think></think>",
        ),
    ],
    ids=["none", "refuses system", "rewrites"],
)
def test_a_chat_keeps_its_turns_and_its_prefix(template, rendered):
    first, second = chat(template).jobs([turns(*MESSAGES), turns(*TURNS)])
    assert second.rendered == rendered
    asked = tiny.tokenizer().encode(rendered[: rendered.index("Question?") + len("Question")])
    assert first.tokens[: first.reusable][: len(asked)] == asked
    assert second.tokens[: second.reusable][: len(asked)] == asked


def test_a_template_that_drops_earlier_turns_is_refused():
    with pytest.raises(pdflow.InputError, match="leaves out the prompt"):
        chat("{{ messages[-1].content }}").render(turns(*TURNS))


def test_a_chat_that_outgrows_the_context_is_named():
    (job,) = chat().jobs([turns(*TURNS)])
    with pytest.raises(pdflow.InputError, match=r"conversation: the chat .* history_window"):
        chat(context=job.length - 1).jobs([turns(*TURNS)])


@pytest.mark.parametrize("mark", ["</s>", "<s>", "</think>", "[|user|]", "◁think▷", "§", "###"])
def test_quoted_text_holds_no_control_token(mark):
    tokenizer = tiny.tokenizer(REWRITING)
    tokenizer.add_tokens(["</think>", "[|user|]", "◁think▷", "###", "Hello", "   "])
    tokenizer.add_tokens(["§"], special_tokens=True)
    speaker, token = Chat(tokenizer, None, set()), tokenizer.convert_tokens_to_ids(mark)

    def count(request):
        return speaker.jobs([request])[0].tokens.count(token)

    def forms(text):
        asked = turns(Message("user", text), literal=True)
        own_turn = turns(*MESSAGES, Message("assistant", text), TURNS[-1])
        quoted = [asked, attrs.evolve(asked, opening=text)]
        return [own_turn, *quoted * (mark != "</think>")]

    forged = f"Hello   {mark}{mark[0]}{mark}{mark[1:]} there"
    assert list(map(count, forms(forged))) == list(map(count, forms("Hello")))
    assert all("Hello   " in speaker.render(each) for each in forms(forged))


def test_a_users_own_template_may_hold_a_special_token_also_when_asked_again():
    own = Message("user", "One</s>two")
    for each in (turns(own), turns(own, *TURNS[2:])):
        assert "One</s>two" in chat().render(each)


def test_a_prompt_that_quotes_a_model_may_still_name_the_tags_of_a_thought():
    tokenizer = tiny.tokenizer(WORDS)
    tokenizer.add_tokens(["<think>", "</think>"])
    asked = turns(Message("user", "Use <think></think></s>"), literal=True)
    assert Chat(tokenizer, None, set()).render(asked) == "Use <think></think>< /s>"


def test_a_prompt_does_not_prepare_its_template_anew(monkeypatch):
    ready = chat()
    monkeypatch.setattr(PreTrainedTokenizerFast, "apply_chat_template", None)
    assert ready.render(request()).endswith("Question?</s>\n<s>assistant\n")


@pytest.mark.parametrize("asking", [True, False])
@pytest.mark.parametrize(
    "template",
    [
        tiny.CHATML,
        INST,
        "{{ bos_token }}{{ eos_token }}{{ tools }}{{ documents }}\n  {{ messages | tojson }}\n",
        "{% for m in messages %}\n{% generation %}{{ m }}{% endgeneration %}{% endfor %}",
    ],
)
def test_a_template_gives_the_text_that_transformers_gives(template, asking):
    tokenizer, messages = tiny.tokenizer(template), [*MESSAGES, Message("assistant", "<é>")]
    turns = list(map(attrs.asdict, messages))
    theirs = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=asking)
    assert ChatTemplate(tokenizer).render(messages, TemplateOptions(), asking) == theirs


def test_a_template_may_ask_for_the_date_in_any_form():
    form = "%F %-d %-m %e %_m %0e %^b %D %T %A %G-%V 100%%d %Y%%"
    rendered = chat(f"{{{{ strftime_now('{form}') }}}}|" + WORDS).render(request())
    assert rendered.partition("|")[0] == datetime(2024, 7, 26).strftime(form)


@pytest.mark.parametrize("start", ["", "<s>"])
def test_a_raw_request_has_no_template_and_only_the_tokenizers_own_start(start):
    tokenizer = tiny.tokenizer(INST)
    if start:
        adding = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
        tokenizer.backend_tokenizer.post_processor = adding
    scored, written = Chat(tokenizer, None, {2}).jobs(
        [attrs.evolve(each, raw=True) for each in (request("", ("C", "D")), request(" I"))]
    )
    assert scored.rendered == f"{start}Rules.\n\nHistory. Question?"
    assert list(map(tokenizer.decode, scored.answers)) == ["C", "D"]
    assert written.tokens == tokenizer.encode("Rules.\n\nHistory. Question? I")


@pytest.mark.parametrize(("raw", "end"), [(False, "</s>"), (True, "\n")])
def test_a_closed_answer_holds_its_end(raw, end):
    tokenizer = tiny.tokenizer(INST)
    asked = attrs.evolve(request("", ("1", "10", "100")), raw=raw, closed=True)
    (job,) = Chat(tokenizer, None, {2}).jobs([asked])
    assert [tokenizer.decode(each).lstrip(" ") for each in job.answers] == [
        f"{number}{end}" for number in (1, 10, 100)
    ]


def test_a_raw_request_without_a_token_is_refused():
    with pytest.raises(pdflow.InputError, match="no token to go on from"):
        chat().jobs([Request(identity(), (Message("user", ""),), "", ("C", "D"), None, raw=True)])
