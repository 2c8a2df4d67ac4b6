"""The time and memory of `query`, beside DuckDB alone on the same generated files.

Both are timed as a new process, from start to answer. The figure is the best of three.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import duckdb

SQL = "SELECT status, count(*), sum(amount) FROM data GROUP BY status ORDER BY status"
ROWS = """
    SELECT i AS id, 'customer ' || i % 9973 AS customer, ['paid', 'failed', 'open'][i % 3 + 1] AS status,
        DATE '2024-01-01' + (i % 365)::INT AS day, (hash(i) % 100000 / 100)::DECIMAL(9, 2) AS amount,
        md5(i::VARCHAR) AS note
    FROM range({count}) AS numbers(i)
"""
FORMATS = {"csv": ("FORMAT csv", 78), "jsonl": ("FORMAT json", 139), "json": ("FORMAT json, ARRAY true", 141)}
"""How each is written, and the bytes in one row."""


def holdall(file: Path) -> Callable[[], object]:
    from holdall import Workspace
    from holdall.tools.query.process import query

    files = Workspace(file.parents[1]).files
    return lambda: query(files, f"/files/{file.name}", SQL, budget=8000)


def duckdb_alone(file: Path) -> Callable[[], object]:
    sql = SQL.replace("data", f"'{file}'")
    return lambda: subprocess.check_output([sys.executable, "-c", f"import duckdb; duckdb.sql({sql!r}).fetchall()"])


def measure(product: Callable[[Path], Callable[[], object]], file: Path) -> str:
    run = product(file)
    elapsed = []
    processor = []
    for _ in range(3):
        started = time.perf_counter()
        used = sum(os.times()[:4])
        run()
        elapsed.append(time.perf_counter() - started)
        processor.append(sum(os.times()[:4]) - used)
    memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return f"{min(elapsed):.2f} s, {min(processor):.2f} s of CPU, {memory:.0f} MB"


def write(file: Path, megabytes: int) -> None:
    options, row_bytes = FORMATS[file.suffix[1:]]
    duckdb.sql("SET enable_progress_bar = false")
    duckdb.sql(f"COPY ({ROWS.format(count=megabytes * 10**6 // row_bytes)}) TO '{file}' ({options})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[5, 500])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    options = parser.parse_args()
    print("| File | `query` | DuckDB alone |\n|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        Path(folder, "files").mkdir()
        for megabytes in options.megabytes:
            for extension in options.formats:
                file = Path(folder, "files", f"orders.{extension}")
                fresh.submit(write, file, megabytes).result()
                cells = [fresh.submit(measure, product, file).result() for product in (holdall, duckdb_alone)]
                print(f"| {file.stat().st_size / 10**6:.0f} MB of {extension} | {' | '.join(cells)} |", flush=True)
                file.unlink()


if __name__ == "__main__":
    main()
