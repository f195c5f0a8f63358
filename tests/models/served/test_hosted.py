"""Hosted services, as their documentation and their users' reports say that they answer."""

import json
import threading
import traceback
import warnings

import pytest

import pdflow
from pdflow.errors import InputError, PlayError
from served_support import KEY, answer, first, honest, lab, moves, on_disk, play, records, refusal
from support import call, call_json, write_toml

pytestmark = pytest.mark.filterwarnings("ignore:lab at http", "ignore:Waiting for the replies")
FIRST = "plain/lab/t4t/1/1/1"


def gemini(body):
    words = 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'
    return (400, [{"error": {"code": 400, "message": words}}], {}) if "seed" in body else None


def mistral(body):
    extra = [
        {"type": "extra_forbidden", "loc": ["body", name], "msg": "Extra inputs are not permitted"}
        for name in body.keys() & {"seed", "max_completion_tokens", "top_k"}
    ]
    return (422, {"object": "error", "message": {"detail": extra}}, {}) if extra else None


def openai(body):
    unsupported = "Unsupported parameter: '{}' is not supported with this model."
    if "max_tokens" in body:
        instead = " Use 'max_completion_tokens' instead."
        return refusal(400, unsupported.format("max_tokens") + instead)
    if body.get("temperature", 1) != 1:
        words = f"Unsupported value: 'temperature' does not support {body['temperature']} with this"
        return refusal(400, f"{words} model. Only the default (1) value is supported.")
    return refusal(400, unsupported.format("top_p")) if "top_p" in body else None


def claude(body):
    words = "`temperature` and `top_p` cannot both be specified for this model."
    return refusal(400, words) if {"temperature", "top_p"} <= body.keys() else None


def router(body):
    if not (refused := claude(body)):
        return None
    error = {"message": "Provider returned error", "metadata": {"raw": json.dumps(refused[1])}}
    return 400, {"error": error}, {}


def without_n(body):
    return refusal(400, "Unrecognized request argument supplied: n") if "n" in body else None


def echoing(body):
    error = {"loc": ["body", "seed"], "msg": "Extra inputs are not permitted", "input": body}
    return (422, {"detail": [error]}, {}) if "seed" in body else None


def proxy(body):
    words = "litellm.UnsupportedParamsError: lab does not support parameters: {'seed': 1}, for lab"
    return refusal(500, words) if "seed" in body else None


def noticed(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return work(), [str(each.message) for each in caught if each.category is UserWarning]


@pytest.mark.parametrize(
    ("service", "player", "omitted"),
    [
        (gemini, {}, ["seed"]),
        (mistral, {}, ["seed"]),
        (openai, {}, ["max_tokens", "top_p"]),
        (claude, {"temperature": 0.5}, ["top_p"]),
        (claude, {"top_p": 0.9}, ["temperature"]),
        (router, {}, ["top_p"]),
        (without_n, {}, ["n"]),
        (echoing, {}, ["seed"]),
        (proxy, {}, ["seed"]),
    ],
)
def test_a_refused_field_that_asks_for_nothing_is_left_out(server, service, player, omitted):
    server.script = lambda body: service(body) or honest(body)
    run, notices = noticed(lambda: play(server, player, games=3, rounds=2))
    assert (run.computed, moves(run)) == (6, [("D", "ok")] * 6)
    assert [notice.split()[4].strip(",") for notice in notices] == omitted
    assert all(e["completion"]["omitted"] == omitted for e in records(run, "completions.jsonl"))
    assert player.items() <= server.seen[-1].body.items()
    assert server.url.encode() not in on_disk(run.path)
    assert f"sent without {', '.join(omitted)}" in call("audit", run.path, FIRST).stdout
    server.seen.clear()
    warm = play(server, player, {"out": "warm"}, games=3, rounds=2)
    assert (warm.digest, server.seen) == (run.digest, [])


@pytest.mark.parametrize(
    ("service", "player", "words"),
    [
        (openai, {"temperature": 0.7}, r'temperature = 0.7.*omit = \["temperature"\]'),
        (openai, {"temperature": 0}, "temperature = 0"),
        (openai, {"top_p": 0.9}, "top_p = 0.9"),
        (claude, {"temperature": 0.5, "top_p": 0.9}, "temperature = 0.5"),
        (mistral, {"top_k": 5}, "top_k = 5"),
        (lambda body: refusal(500, "Unsupported parameter: top_k"), {"top_k": 5}, "top_k = 5"),
        (lambda body: refusal(400, "no 'effort'"), {"extra_body": {"effort": 1}}, "in extra_body"),
    ],
)
def test_a_setting_that_the_user_chose_is_never_dropped(server, service, player, words):
    server.script = lambda body: service(body) or honest(body)
    with pytest.raises(PlayError, match=words):
        play(server, player)


def test_a_field_left_out_at_one_is_still_sent_at_another_value(server):
    server.script = lambda body: openai(body) or honest(body)
    with pytest.raises(PlayError, match=r"top_p = 0\.5"):
        play(server, options={"batch_size": 1}, vary={"top_p": [1, 0.5]})


def test_omit_and_extra_body_shape_the_request_and_the_key(server):
    schema = {"properties": {"why": {}, "move": {}}}
    shaped = {"omit": ["seed", "n"], "extra_body": {"effort": "low", "schema": schema}}
    run = play(server, shaped, games=2)
    body = server.seen[0].body
    assert (run.computed, body["effort"], body.keys() & {"seed", "n"}) == (2, "low", set())
    assert list(body["schema"]["properties"]) == ["why", "move"]
    assert '{"effort":"low"' in call("audit", run.path, FIRST).stdout
    same = {"omit": ["n", "seed"], "extra_body": {"schema": schema, "effort": "low"}}
    assert play(server, same | {"timeout": 9, "patience": 9}, {"out": "b"}, games=2).computed == 0
    turned = {"effort": "low", "schema": {"properties": {"move": {}, "why": {}}}}
    for other in ({"omit": ["n"]}, {"extra_body": {"effort": "high"}}, {"extra_body": turned}):
        assert play(server, shaped | other, games=2).computed == 2


def test_an_omitted_temperature_is_announced_and_leaves_the_games_separate_samples(server):
    run, notices = noticed(
        lambda: play(server, {"omit": ["temperature"]}, games=3, decoding={"temperature": 0})
    )
    assert (run.computed, len(notices), "temperature" in server.seen[0].body) == (3, 1, False)
    assert "lab omits temperature" in notices[0]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"omit": ["sead"]}, "Did you mean 'seed'"),
        ({"omit": ["messages"]}, "no optional field"),
        ({"extra_body": KEY}, "write a table"),
        ({"extra_body": {"seed": 1}}, "the same sample"),
        ({"extra_body": {"max_tokens": 9}}, "max_new_tokens"),
        ({"extra_body": {"max_completion_tokens": 9}}, "overrule max_new_tokens"),
        ({"extra_body": {"x": {KEY}}}, "JSON lacks"),
        ({"extra_body": {"top_k": 3}, "top_k": 4}, "top_k"),
        ({"extra_body": {KEY: 1}, "api_key_env": "LAB_KEY"}, "holds the key"),
        ({"patience": 9, "base_url": None}, "for a served model"),
    ],
)
def test_bad_shapes_are_refused_without_repeating_a_value(server, keys, words):
    with pytest.raises(InputError, match=words) as raised:
        pdflow.Experiment(players=[lab(server, **keys)])
    assert KEY[:8] not in str(raised.value)


@pytest.mark.parametrize(
    ("secret", "body"),
    [
        ("hunter2-pw", lambda key: {"api_key": key}),
        ("hunter2-pw", lambda key: {"headers": {"Authorization": f"Bearer {key}"}}),
        ("hunter2-pw", lambda key: {"credentials": {"id": [key]}}),
        ("sk-1234", lambda key: {"proxy": {"virtual_key": key}}),
        ("sk-1234", lambda key: {"headers": [["X-Lab", key]]}),
        ("sk-1234", lambda key: {"apiKeys": [key]}),
        ("86753091", lambda key: {"password": int(key)}),
        ("86753091", lambda key: {"credentials": {"pin": int(key)}}),
        ("9fKq27Lm0Zr81Tt5Vb3", lambda key: {"user": key}),
    ],
)
def test_a_key_in_extra_body_is_sent_and_never_kept(server, tmp_path, secret, body):
    server.script = lambda sent: refusal(400, f"Bad request: {json.dumps(sent)[-80:]}")
    with pytest.raises(PlayError, match=r"\[key\]") as raised:
        play(server, {"extra_body": body(secret)})
    assert secret not in "".join(traceback.format_exception(raised.value))
    server.script = first(refusal(429, str(body(secret))), refusal(400, f"content_filter {secret}"))
    _, notices = noticed(lambda: play(server, {"extra_body": body(secret)}))
    assert secret in str(server.seen[-1].body)
    assert len(notices) == 2 and secret.encode() not in on_disk(tmp_path) + str(notices).encode()


def test_a_new_key_in_extra_body_keeps_the_cache(server):
    runs = [play(server, {"extra_body": {"api_key": key}}, {"out": key}) for key in ("a", "b")]
    assert [run.computed for run in runs] == [1, 0]


@pytest.mark.parametrize(
    "body",
    [
        lambda word: {"logit_bias": [{"token": word, "bias": 5}]},
        lambda word: {"metadata": {"key": word}},
        lambda word: {"chat_template_kwargs": {"secret": word}},
        lambda word: {"schema": {"properties": {"password": {"description": word}}}},
    ],
)
def test_a_setting_with_a_name_like_a_keys_shares_no_answers(server, body):
    server.script = lambda sent: answer("Cooperate")
    runs = [play(server, {"extra_body": body(word)}) for word in ("Defect", "Other")]
    assert [run.computed for run in runs] == [1, 1]


def test_a_favoured_token_stays_in_the_reply_and_a_long_one_does_not(server):
    server.script = lambda sent: answer("Cooperate", reasoning=KEY)
    run = play(server, {"extra_body": {"bias": [{"token": "Cooperate"}], "token": KEY}})
    (attempt,) = call_json("audit", run.path, FIRST)["attempts"]
    assert (attempt["action"], attempt["reasoning"]) == ("C", "[key]")


def test_a_key_in_place_of_its_variable_is_not_repeated(server):
    with pytest.raises(InputError, match="the variable that it names is unset"):
        play(server, {"api_key_env": "A4F9QX27LM0ZR81TT5VB"})


def test_a_limit_that_is_left_out_is_announced(server):
    player = {"omit": ["max_tokens"], "extra_body": {"max_completion_tokens": 900}}
    _, (notice,) = noticed(lambda: play(server, player))
    assert "max_new_tokens does not limit" in notice and "max_tokens" not in server.seen[0].body


def test_a_file_made_from_a_run_finds_its_answers_and_sends_no_stand_in(server, tmp_path):
    more = {"token": "b", "password": 1234, "credentials": {"pin": 1234, "password": "c"}}
    run = play(server, {"omit": ["n"], "extra_body": {"api_key": "a", "user": "u" * 30, **more}})
    text = call("init", run.path).stdout.replace("http://127.0.0.1:8000/v1", server.url)
    (file := tmp_path / "again.toml").write_text(text)
    assert pdflow.run(file, cache_only=True).digest == run.digest
    with pytest.raises(InputError, match="Put the text itself back"):
        pdflow.run(file, out="cold", cache=tmp_path / "empty")


def test_a_what_if_needs_the_same_shape_and_tells_of_a_busy_server(server, tmp_path):
    run = play(server, {"omit": ["seed"]}, rounds=2)
    server.script = first(refusal(429))
    whatif = ("whatif", run.path, FIRST, "--play", "C", "--experiment", tmp_path / "own.toml")
    write_toml(whatif[-1], [lab(server)])
    assert "the same omit and extra_body" in call(*whatif, code=2).stderr
    write_toml(whatif[-1], [lab(server, omit=["seed"])])
    assert "(patience)" in call(*whatif).stderr


THOUGHT = f"I will Cooperate. {KEY}"
CHUNKS = [{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}]


@pytest.mark.parametrize(
    "reply",
    [
        answer("Defect", reasoning_content=THOUGHT),
        answer("Defect", reasoning=THOUGHT, reasoning_content=None),
        answer([*CHUNKS, {"type": "text", "text": "Defect"}]),
    ],
)
def test_reasoning_is_stored_and_shown(server, reply):
    server.script = lambda body: reply
    run = play(server, {"api_key_env": "LAB_KEY"})
    (attempt,) = call_json("audit", run.path, FIRST)["attempts"]
    assert (attempt["reasoning"], attempt["action"]) == ("I will Cooperate. [key]", "D")
    assert "as the answer\n  | I will Cooperate." in call("audit", run.path, FIRST).stdout


RAN_OUT = "Could not finish the message because max_tokens or model output limit was reached."


@pytest.mark.parametrize(
    "reply",
    [
        answer(None, "length", reasoning_content="Defect"),
        (200, {"choices": [{"finish_reason": "length"}]}, {}),
        refusal(400, RAN_OUT),
    ],
)
def test_a_model_that_spends_its_tokens_thinking_stops_the_run_early(server, reply):
    server.script = lambda body: reply
    with pytest.raises(PlayError, match=r"while thinking\. Raise max_new_tokens from 32"):
        play(server, {"temperature": 0}, games=200, rounds=2)
    assert len(server.seen) <= 6


@pytest.mark.filterwarnings("ignore:.*no model reads that message")
def test_a_step_whose_limit_leaves_no_room_to_think_stops_the_run_too(server):
    cut = answer("", "length", reasoning="Hm")
    server.script = lambda body: cut if body["max_tokens"] < 100 else honest(body)
    step = {"name": "note", "kind": "message", "user": "Write.", "max_new_tokens": 40}
    keys = {"prompt": {"talk": {"extends": "plain", "steps": [step]}}, "prompts": ["talk"]}
    with pytest.raises(PlayError, match=r"step note .* max_new_tokens from 40"):
        play(server, {"max_new_tokens": 4000}, **keys)


def test_with_a_chosen_fallback_the_limit_is_named_once(server):
    server.script = lambda body: answer(None, "length")
    _, (notice,) = noticed(lambda: play(server, {"on_invalid": "defect"}, rounds=3))
    assert "Raise max_new_tokens" in notice


FLAGGED = "Invalid prompt: your prompt was flagged as potentially violating our usage policy."
FILTERS = [
    (400, {"error": {"message": "The response was filtered", "code": "content_filter"}}, {}),
    refusal(400, FLAGGED),
    refusal(403, "Your chosen model requires moderation and your input was flagged"),
    answer("Cooperate", "content_filter"),
    answer(None, refusal="I can't help with that."),
    (200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, {}),
]


@pytest.mark.parametrize("filtered", FILTERS)
def test_a_filtered_reply_is_an_unreadable_attempt(server, filtered):
    server.script = lambda body: filtered if len(server.seen) <= 3 else honest(body)
    run = play(server, {"on_invalid": "defect"}, rounds=2)
    assert moves(run) == [("D", "fallback"), ("D", "ok")]
    attempts = call_json("audit", run.path, FIRST)["attempts"]
    assert [(a["rule"], bool(a["refusal"])) for a in attempts] == [("content filter", True)] * 3
    assert pdflow.replay(run).digest == run.digest
    assert "truncation_unchecked" not in str(records(run, "log.jsonl"))


@pytest.mark.parametrize(
    "error",
    [
        (403, "<html>Blocked by your network's content filter</html>", {}),
        refusal(400, "Unrecognized request argument supplied: content_filter"),
    ],
)
def test_an_error_that_only_speaks_of_a_filter_is_not_played(server, error):
    server.script = lambda body: error
    with pytest.raises(PlayError, match=f"answered {error[0]}"):
        play(server, {"on_invalid": "defect", "extra_body": {"content_filter": False}})


def test_a_filter_that_takes_every_reply_is_named_and_can_be_played_through(server):
    server.script = lambda body: refusal(400, FLAGGED)
    with pytest.raises(PlayError, match=r"(?s)content filter .*was flagged.*on_invalid"):
        play(server)
    assert play(server, {"on_invalid": "random"}).computed == 0


def gemini_quota(period):
    details = [{"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}]}]
    words = "You exceeded your current quota, please check your plan and billing details."
    return 429, [{"error": {"code": 429, "message": words, "details": details}}], {}


@pytest.mark.parametrize(
    "empty",
    [
        (429, {"error": {"message": "You exceeded it", "code": "insufficient_quota"}}, {}),
        refusal(402, "Insufficient Balance"),
        refusal(400, "Your credit balance is too low to access the Anthropic API."),
        (200, {"error": {"code": 402, "message": "Add credits"}}, {}),
        gemini_quota("Day"),
        refusal(429, "Your prepayment credits are depleted. Please go to AI Studio."),
        refusal(429, "Rate limit reached for lab on requests per day (RPD): Limit 200, Used 200"),
    ],
)
def test_an_exhausted_quota_stops_the_run_at_once(server, empty):
    server.script = lambda body: empty
    with pytest.raises(PlayError, match="has no quota left"):
        play(server, options={"batch_size": 1}, games=20)
    assert len(server.seen) == 1


@pytest.mark.parametrize("busy", [gemini_quota("Minute"), refusal(503), refusal(529)])
def test_a_rate_limit_is_waited_out_with_one_notice(server, monkeypatch, busy):
    monkeypatch.setattr("pdflow.models.served.delivery.LONGEST_PAUSE", 0.001)
    server.script = first(*[busy] * 12)
    run, (notice,) = noticed(lambda: play(server))
    assert moves(run) == [("D", "ok")]
    assert "for up to 600 seconds (patience)" in notice


def test_patience_ends(server):
    server.script = lambda body: refusal(429)
    with pytest.raises(PlayError, match=r"stayed busy for 0\.2 seconds.*raise patience"):
        play(server, {"patience": 0.2})


def test_timeout_bounds_a_reply(server):
    over = threading.Event()
    server.script = lambda body: over.wait(30) and honest(body)
    with pytest.raises(PlayError, match=r"in 0\.1 seconds, at the last of 3 tries. Raise timeout"):
        play(server, {"timeout": 0.1})
    over.set()


def test_the_methods_say_how_the_requests_were_shaped(server):
    shaped = {"omit": ["temperature"], "extra_body": {"effort": "low", "api_key": KEY}}
    methods = noticed(lambda: play(server, shaped))[0].report()["methods"]
    assert "left out temperature, so the server's own applied" in methods
    assert '{"api_key":"[key]","effort":"low"}' in methods
