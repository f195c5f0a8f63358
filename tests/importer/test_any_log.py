"""Whatever a sound log holds, its report counts exactly its rows."""

import csv
import random
from collections import Counter

import pytest

import pdflow
from support import call, fuzz_count


def simulated(chance):
    """Rows of one player each, with any of the optional columns."""
    optional = ("opponent", "seat", "subject", "condition", "points")
    absent = [column for column in optional if chance.random() < 0.4]
    payoffs = [chance.choice([0, 1, 3, 5, -2.5]) for _ in range(4)]
    bonus, bias = chance.random() < 0.2, chance.choice([0, 0.5, 0.5, 1])
    for game in range(chance.choice([1, 3, 30])):
        who = {
            "player": chance.choice("ab"),
            "opponent": chance.choice(["a", "b", "x", ""]),
            "seat": chance.choice("12"),
            "subject": chance.choice("pqr"),
            "condition": chance.choice("uv"),
            "game": game,
        }
        for round in range(1, chance.choice([2, 3, 6])):
            own, other = (chance.random() < bias for _ in range(2))
            row = who | {"round": round, "action": "CD"[own], "opponent_action": "CD"[other]}
            row["points"] = payoffs[2 * own + other] + bonus * chance.randrange(1000) / 8
            yield {column: cell for column, cell in row.items() if column not in absent}


@pytest.mark.parametrize("seed", range(fuzz_count(12)))
def test_a_report_counts_the_rows_of_its_log(seed, tmp_path):
    rows = list(simulated(chance := random.Random(seed)))
    chance.shuffle(rows)
    with (file := tmp_path / "log.csv").open("w", newline="") as text:
        writer = csv.DictWriter(text, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    call("import", file, "--out", out := tmp_path / "out", "--higher-is-better")
    report = pdflow.load_run(out).report()

    def of(found):
        owner = found["condition"], found["player"]
        return [row for row in rows if (row.get("condition", "imported"), row["player"]) == owner]

    assert sum(found["rounds"] for found in report["summary"]) == len(rows)
    for found in report["summary"]:
        moves = Counter(row["action"] for row in of(found))
        assert found["p_cooperate"] == moves["C"] / moves.total()
        assert found.get("points", 0) == sum(row.get("points", 0) for row in of(found))
    named = [row for row in rows if row.get("opponent")]
    assert sum(found["rounds"] for found in report["head_to_head"]) == len(named)
    call("report", out, "--html", tmp_path / "page.html")
    for flags in [], ["--json"], ["--latex"]:
        assert call("report", out, *flags).stdout
