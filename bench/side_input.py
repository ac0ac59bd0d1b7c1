#!/usr/bin/env python3
"""Times how soon a side input is ready: read from its source, and restored from an earlier run with a 1% delta."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

SCRIPT = """
CREATE TABLE orders (customer BIGINT) WITH ('connector' = 'filesystem', 'path' = 'orders.json', 'format' = 'json');
CREATE TABLE customers (id BIGINT, name STRING, city STRING, credit DECIMAL(10, 2), PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = 'customers', 'format' = 'json');
SELECT c.* FROM orders JOIN customers FOR SYSTEM_TIME AS OF PROCTIME() c ON c.id = customer;
"""


def write_customers(file: Path, keys: int, step: int, credit: int) -> None:
    duckdb.execute(
        f"""COPY (SELECT i AS id, md5(i::TEXT)[1:16] AS name, 'city ' || hash(i) % 1000 AS city, {credit} AS credit
                  FROM range(0, {keys}, {step}) r(i) ORDER BY hash(i)) TO '{file}' (FORMAT json)"""
    )


def first_row(engine: str, folder: Path, state: str, credit: int) -> tuple[float, int]:
    """The seconds from the start of a new run to its first row, and the number of side rows that it read."""
    command = [engine, "run", "-e", SCRIPT, "--state", state, "--local-dir", "local", "--new-run"]
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        line = process.stdout.readline() if process.stdout else b""
        ready = time.perf_counter() - started
    if process.returncode or json.loads(line)["credit"] != credit:
        raise RuntimeError(f"wrong answer: {line!r}")
    status = subprocess.check_output([engine, "status", "--state", state, "--json"], cwd=folder)
    return ready, json.loads(status)["rows"]["read"]["customers"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="target/release/leat", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--keys", type=int, default=5_000_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "customers").mkdir()
        (folder / "orders.json").write_text('{"customer": 100}\n')
        write_customers(folder / "customers" / "1.json", args.keys, 1, 1)
        first_row(args.engine, folder, "state", 1)
        write_customers(folder / "customers" / "2.json", args.keys, 100, 2)
        shutil.rmtree(folder / "local")
        subprocess.run(["sync"], check=True)
        restored, delta = first_row(args.engine, folder, "state", 2)
        subprocess.run(["sync"], check=True)
        reread, whole = first_row(args.engine, folder, "fresh state", 2)
    print(f"from the source: {reread:.2f} s, {whole} rows read")
    print(f"from a snapshot, onto an empty disk: {restored:.2f} s, {delta} rows read; {reread / restored:.1f}x sooner")
    return 0


if __name__ == "__main__":
    sys.exit(main())
