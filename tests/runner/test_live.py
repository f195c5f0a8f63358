import gc

import pytest

import pdflow
from support import confident, pinned, scripted_service


@pytest.mark.parametrize(("own", "during"), [(700, 50_000), (0, 0), (90_000, 90_000)])
def test_a_run_collects_garbage_rarely_and_puts_the_callers_setting_back(tmp_path, own, during):
    seen, usual = set(), gc.get_threshold()

    def answer(request):
        seen.add(gc.get_threshold()[0])
        return confident(request)

    gc.set_threshold(own)
    try:
        with scripted_service(answer):
            experiment = pdflow.Experiment(games=1, rounds=1, players=[pinned()])
            pdflow.run(experiment, out=tmp_path / "run", cache=tmp_path / "cache")
        assert (seen, gc.get_threshold()) == ({during}, (own, *usual[1:]))
    finally:
        gc.set_threshold(*usual)
