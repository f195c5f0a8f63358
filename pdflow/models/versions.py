"""The versions of the code that turns a local model's weights into answers.

Both are part of a local model's identity, and so of its keys. Raise one with any change that gives
some request another answer: tests/generation/local/test_versions.py pins what each version does.
"""

from pdflow.errors import InputError
from pdflow_cache.request import Request

RENDERER = 1
"""From messages to the tokens that a model reads and scores. See local/chat.py."""
SAMPLER = 1
"""From logits to a free reply: each draw, and where the reply ends. Scores do not depend on it."""
SERVED_SAMPLER = 2
"""A served model's `sampler`. Version 1 leaves a server's own samplers on, and 2 turns them off."""


def require_versions(request: Request) -> None:
    """A stored run names the versions that played it, and other code must not answer for them."""
    checks = [("renders a chat", request.model.renderer, RENDERER)]
    if request.sampling or request.thought:
        checks.append(("samples a token", request.model.sampler, SAMPLER))
    for code, theirs, ours in checks:
        if theirs != ours:
            remedy = "Upgrade pdflow" if theirs > ours else "Use the pdflow that its manifest names"
            raise InputError(
                f"{request.model} played this run with version {theirs} of the code that {code}. "
                f"This pdflow has only version {ours}, which answers otherwise. {remedy}, or run "
                "the experiment again."
            )
