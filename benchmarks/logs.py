"""`pdflow import` of a million shuffled rows in 100,000 games, in each format."""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

FORMATS = "csv", "parquet", "jsonl", "json", "xlsx"
ROUNDS = 10


def write(path, rows):
    import numpy as np
    import openpyxl
    import polars as pl

    chance = np.random.default_rng(0)
    game, round = np.divmod(chance.permutation(rows), ROUNDS)
    defects = chance.integers(2, size=(2, rows))
    players = np.array([f"model-{number}" for number in range(10)])[[game % 10, game // 10 % 10]]
    points = np.array([[3, 0], [5, 1]])[defects, defects[::-1]]
    sides = {"player": players, "action": np.array(["C", "D"])[defects], "points": points}
    columns = {f"{name}{seat}": both[seat - 1] for name, both in sides.items() for seat in (1, 2)}
    frame = pl.DataFrame({"game": game + 1, "round": round + 1, **columns})
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in [frame.columns, *frame.iter_rows()]:
            sheet.append(row)
        book.save(path)
    else:
        getattr(frame, "write_" + path.suffix[1:].replace("jsonl", "ndjson"))(path)


def measure(path):
    """Print the CPU time and the peak memory of one import."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pdflow", "import", path, "--out", "log"]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{path.name} failed")
    seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024  # Linux counts KiB
    size = path.stat().st_size / 2**20
    print(
        f"{path.suffix[1:]:<8}{size:>6.0f} MB file{seconds:>8.1f} CPU-s{peak:>7.0f} MB", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=FORMATS, nargs="+", default=FORMATS)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the logs for the next time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for ending in options.only:
            path = (options.keep or Path(scratch)).resolve() / f"{options.rows}.{ending}"
            if not path.exists():
                # Elsewhere, since a child's peak memory starts from its parent's.
                with ProcessPoolExecutor(1) as pool:
                    pool.submit(write, path, options.rows).result()
            measure(path)


if __name__ == "__main__":
    main()
