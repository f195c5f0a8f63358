"""The trie against a record of what each slot was last filled with."""

from hypothesis import given
from hypothesis import strategies as st

from pdflow.models.local.tree import Trie

pieces = st.lists(st.sampled_from([[1] * 31, [2] * 32, [1], [3, 4]]), min_size=1, max_size=5)
prompts = st.tuples(pieces.map(lambda ps: [t for p in ps for t in p]), st.integers(1, 40))


@given(st.lists(st.lists(prompts, max_size=5), max_size=8), st.sampled_from([163, 200, 900]))
def test_a_known_slot_holds_its_prefix_and_a_batch_keeps_its_slots(batches, capacity):
    trie, holds = Trie(capacity), {}
    for batch in batches:
        needed = set()
        for tokens, tail in batch:
            reusable = max(0, len(tokens) - tail)
            if not (found := trie.admit(tokens, reusable, 3)):
                trie.end_batch()
                needed = set()
                found = trie.admit(tokens, reusable, 3)
            slots, known = found[0].tolist(), found[1]
            assert [holds[slot] for slot in slots[:known]] == [
                tokens[: n + 1] for n in range(known)
            ]
            borrowed = trie.borrow(3)
            fresh = [*slots[known:], *borrowed]
            assert len(set(fresh) - needed - set(slots[:known])) == len(fresh)
            assert max(fresh) < capacity
            holds |= {slot: tokens[: n + 1] for n, slot in enumerate(slots)}
            holds |= dict.fromkeys(borrowed)
            needed |= {*slots, *borrowed}
        trie.end_batch()


def test_the_end_of_the_least_recently_used_history_goes_first():
    trie = Trie(101)

    def known(token, length):
        _, found = trie.admit([token] * length + [0], length, 0)
        trie.end_batch()
        return found

    assert [known(1, 40), known(2, 40), known(1, 40), known(3, 30)] == [0, 0, 40, 0]
    assert [known(1, 40), known(2, 30), known(2, 40)] == [40, 30, 30]
