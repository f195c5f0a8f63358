"""The three additions that docs/architecture.md shows, made to a copy of the source."""

import json
import os
import re
import shutil
from pathlib import Path

import pdflow
from support import cli, write_toml

PAGE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8")
TOPS = ".", "pdflow", "cache"


def append(file, code):
    with file.open("a", encoding="utf-8") as source:
        source.write(f"\n{code}\n")


def test_a_measure_an_analysis_and_a_kind_of_player_each_take_one_file_and_one_line(tmp_path):
    measure, analysis, kind = re.findall(r"^```py\n(.*?)^```", PAGE, re.M | re.S)
    source = shutil.copytree(Path(pdflow.__file__).parent, tmp_path / "source" / "pdflow")
    measures = source / "analyses/measures.py"
    before, after = measures.read_text("utf-8").split("\nOF_GAMES = [")
    measures.write_text(f"{before}\nOF_GAMES = [{measure},{after}", "utf-8")
    append(source / "analyses/length.py", analysis)
    append(source / "analyses/registry.py", "from .length import *; ANALYSES.append(ANALYSIS)")
    append(source / "players/stubborn.py", kind)
    append(source / "players/kinds.py", "from .stubborn import *; KINDS.append(Stubborn)")

    players = [{"stubborn": 1}, {"strategy": "t4t"}, {"strategy": "defect"}]
    file = write_toml(tmp_path / "e.toml", players, rounds=4, games=1, prompts=["plain"])
    path = os.pathsep.join([str(source.parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    run, options = tmp_path / "run", {"env": os.environ | {"PYTHONPATH": path}}
    cli("run", file, "--out", run, **options)
    cli("replay", run, **options)
    rows = json.loads(cli("audit", run, "--json", **options).stdout)
    assert {row["action"] for row in rows if row["player"] == "stubborn"} == {"C"}
    report = json.loads(cli("report", run, "--json", **options).stdout)
    alike = [row["action"] == row["opponent_action"] for row in rows if row["player"] == "t4t"]
    (t4t,) = (row for row in report["summary"] if row["player"] == "t4t")
    assert t4t["alike_rate"] == sum(alike) / len(alike)
    assert [row["rounds"] for row in report["longest"]] == [4] * 3
    shown = cli("report", run, "--all", **options).stdout
    assert "Alike" in shown and "Longest game" in shown


def test_every_file_that_the_page_names_is_there():
    root = Path(__file__).parents[1]
    named = set(re.findall(r"`(\w+/[\w/]+\.py)`", PAGE))
    missing = {n for n in named if not any((root / top / n).exists() for top in TOPS)}
    assert missing == {"analyses/length.py", "players/stubborn.py"}
