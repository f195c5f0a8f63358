"""Tell a model's answer from its thinking, and from the turns that it invents after its own."""

import re
from collections.abc import Iterator

_NAME = r"(?:\w{1,20}:)?(?:think|thinking|thought|reasoning|scratchpad|analysis)"
_CHANNEL = r"(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>"
# Without their special tokens, channels read "analysis...assistantfinal" and "thought\n...".
_MARK = re.compile(
    r"(?:(?=[<◁\[a])|\A)(?:"  # how any mark starts: this saves time, as whole prompts are searched
    rf"(?P<opens>(?i:[<◁]{_NAME}[>▷]|\[think\])|<\|channel>thought|\A\s*+thought\n"
    r"|(?i:<\|(?:start|begin)_(?:of_)?(?:thinking|thought)\|>)"
    rf"|{_CHANNEL}(?:analysis|commentary)(?:<\|message\|>)?|\A\s*+analysis(?![a-z:\n]|\s(?![A-Z])))"
    rf"|(?i:[<◁]/{_NAME}[>▷]|\[/think\])|<channel\|>|{_CHANNEL}final[^\n]{{0,30}}?<\|message\|>"
    r"|(?i:<\|end_(?:of_)?(?:thinking|thought)\|>)|assistantfinal|\A\s*+final(?=[A-Z\[{*]))"
)
_MAY_OPEN = re.compile(rf"[<◁\[](?:(?i:{_NAME})|\|(?i:channel|start_th|begin_of_th))")
_MAY_START_OPEN = re.compile(r"\s*+(?:thought|analysis)")
_TAG = re.compile(r"[<◁\[]/?([\w:]+)")
_OWN_TURN = re.compile(r"\s*+(?:(?:<\|\w+\|>)?(?:assistant|ai)(?::|\n)|<\|assistant\|>)", re.I)
_END_OF_TURN = r"<[|｜][\w▁]{1,30}[|｜]?>|<turn\|>|</s>|<(?:start|end)_of_turn>|\[/?INST\]"
# Tokens that open the model's own turn, or wrap its answer. Any other token ends the turn.
_LEAKED = re.compile(
    r"\A(?:\s*+(?:<[|｜]?\w{0,9}(?:start|turn|im_assistant)\w{0,20}[|｜]?>(?:assistant|model)\b"
    r"|<[|｜](?:begin[\w▁]+(?:text|sentence)|startoftext|end_header_id|im_sep|message|assistant"
    r"|start_of_turn_token\|><\|chatbot_token)[|｜]>|<s>(?!.{0,99}</s> *\w)|\[/INST\]))+"
    r"|<\|(?:(?:begin|start|end)_(?:of_)?(?:box|solution|answer|response)|box_(?:start|end))\|>"
    r"|<(?:bos|pad|(?:seed:)?eos)>|\[\|endofturn\|\]",
    re.I,
)
_NEXT_TURN = re.compile(
    r"^[ #*]{0,8}(?:user|human|system|assistant|instruction)\*{0,2} ?(?::|$)"
    rf"|(?-i:\b(?:User|Human):)|{_END_OF_TURN}",
    re.I | re.M,
)


def hide_tokens(text: str) -> str:
    """Blank out the template tokens around an answer. Every other character keeps its place."""
    return _LEAKED.sub(lambda token: " " * len(token[0]), text)


def own_turn(text: str, before: str) -> tuple[list[tuple[int, int]], bool]:
    """The spans that may hold the answer, and whether the turn ends within a thought."""
    spans, thinks = [], False
    for thinks, start, end in _parts(text, before):
        if not thinks:
            role = _OWN_TURN.match(text, start, end)
            turn = _NEXT_TURN.search(text, start := role.end() if role else start, end)
            spans.append((start, turn.start() if turn else end))
            if turn:
                break
    return spans, thinks


def _parts(text: str, before: str) -> Iterator[tuple[bool, int, int]]:
    """Split a reply at its marks: whether each stretch is thinking, and its span."""
    opened, done = left_open(before), 0
    for mark in _MARK.finditer(text):
        # The template may have opened the thought, so a closing mark alone is enough.
        yield bool(opened) or not mark["opens"], done, mark.start()
        name, done = _name(mark), mark.end()
        if mark["opens"]:
            if name not in opened and len(opened) < 8:
                opened.append(name)
        else:
            del opened[opened.index(name) if name in opened else -1 :]
    yield bool(opened), done, len(text)


def left_open(before: str) -> list[str]:
    """The name of the thought that the text before a reply has opened, if it has."""
    if not (_MAY_OPEN.search(before) or _MAY_START_OPEN.match(before)):
        return []  # as for most prompts, in a tenth of the time
    *_, mark = None, *_MARK.finditer(before)
    if not mark or not mark["opens"] or re.search(_END_OF_TURN, rest := before[mark.end() :]):
        return []
    # "Reason in <think> tags" names the tag and opens nothing.
    return [] if rest.strip() and before[: mark.start()].endswith(" ") else [_name(mark)]


def _name(mark: re.Match[str]) -> str:
    return tag[1].lower() if (tag := _TAG.match(mark[0])) else "channel"
