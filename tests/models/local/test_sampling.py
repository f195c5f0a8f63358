import math

import pytest
import torch
from scipy import stats

import pdflow
from pdflow.models.local.sampling import next_tokens
from pdflow_cache.request import Sampling

# In several blocks of the vocabulary, one of them the last and short one.
CHANCES = {3: 0.4, 200: 0.25, 256: 0.2, 600: 0.1, 699: 0.05}
LOGITS = torch.full((700,), -math.inf)
LOGITS[list(CHANCES)] = torch.tensor(list(CHANCES.values())).log() + 7


def draw(count, temperature=1.0, top_p=1.0, top_k=0, step=0):
    samplings = [Sampling(temperature, top_p, top_k, 8, seed, 1) for seed in range(count)]
    return next_tokens(LOGITS.expand(count, -1), samplings, step)


@pytest.mark.parametrize(
    ("settings", "kept"),
    [({}, 5), ({"temperature": 0.5}, 5), ({"top_k": 2}, 2), ({"top_p": 0.7}, 3)],
)
def test_tokens_follow_their_distribution(settings, kept):
    tokens = draw(6000, **settings)
    counts = [tokens.count(token) for token in CHANCES][:kept]
    weights = [chance ** (1 / settings.get("temperature", 1)) for chance in CHANCES.values()][:kept]
    assert sum(counts) == 6000
    assert stats.chisquare(counts, [6000 * w / sum(weights) for w in weights]).pvalue > 0.01


@pytest.mark.parametrize("settings", [{"temperature": 0}, {"temperature": 1e-60}, {"top_p": 0}])
def test_at_the_limit_only_the_best_is_drawn(settings):
    assert set(draw(50, **settings)) == {3}


def test_a_token_depends_on_its_seed_and_step_and_not_on_its_neighbours():
    mixed = [Sampling(seed % 3 / 2, 1, 0, 8, seed, 1) for seed in range(30)]
    alone = [next_tokens(LOGITS[None], [sampling], 0)[0] for sampling in mixed]
    assert next_tokens(LOGITS.expand(30, -1), mixed, 0) == alone
    assert draw(30, step=0) != draw(30, step=1)


@pytest.mark.parametrize("temperature", [0, 1])
def test_output_that_is_not_a_number_is_never_a_token(temperature):
    with pytest.raises(pdflow.PlayError, match="not finite"):
        next_tokens(torch.full((1, 700), math.nan), [Sampling(temperature, 1, 0, 8, 0, 1)], 0)
