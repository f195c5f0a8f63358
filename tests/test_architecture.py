"""The three additions that docs/architecture.md shows, made to a copy of the source."""

import json
import os
import re
import shutil
import textwrap
from pathlib import Path

import pdflow
from support import cli, pinned, write_toml

PAGE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8")


def insert(file, after, code):
    text = file.read_text("utf-8")
    assert text.count(after) == 1
    file.write_text(text.replace(after, f"{after}\n{code}"), "utf-8")


def test_a_strategy_a_measure_and_a_back_end_each_take_one_file(tmp_path):
    strategy, measure, backend = re.findall(r"^```py\n(.*?)^```", PAGE, re.M | re.S)
    source = shutil.copytree(Path(pdflow.__file__).parent, tmp_path / "source" / "pdflow")
    insert(source / "game/strategies.py", "CLASSICS: dict[str, Strategy] = {", strategy)
    insert(source / "analysis/measures.py", "SUMMARY = (", f"{measure.strip()},")
    chosen = textwrap.indent(f"{backend}\nreturn Indifferent()", " " * 8)
    insert(source / "generation/service.py", "def _new_backend(self) -> Backend:", chosen)

    players = [{"strategy": "two-strikes"}, {"strategy": "defect"}, pinned()]
    file = write_toml(tmp_path / "e.toml", players, rounds=4, games=1, prompts=["plain"])
    path = os.pathsep.join([str(source.parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    run, options = tmp_path / "run", {"env": os.environ | {"PYTHONPATH": path}}
    cli("run", file, "--out", run, **options)
    assert "Alike" in cli("report", run, **options).stdout
    cli("replay", run, **options)
    rows = json.loads(cli("audit", run, "--json", **options).stdout)
    moves = [r["action"] for r in rows if r["id"].startswith("plain/two-strikes/defect/")]
    assert "".join(moves[::2]) == "CCDD"
    assert {row["p_cooperate"] for row in rows if row["player"] == "fake"} == {0.5}
    summary = json.loads(cli("report", run, "--json", **options).stdout)["summary"]
    own = [row["action"] == row["opponent_action"] for row in rows if row["player"] == "defect"]
    assert summary[1]["alike_rate"] == sum(own) / len(own)
