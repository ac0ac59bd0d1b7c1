#!/usr/bin/env python3
"""Times Nexmark queries on two workers of one thread each, beside one worker of two threads."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import answers
import engines
import nexmark

QUERIES = ["q05", "q17"]


def run(engine: str, name: str, data: Path, workers: int, output: Path | None = None) -> float:
    """The seconds from starting the workers together until the last has exited."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder) / "job.sql"
        script.write_text(nexmark.job_script(name, data, output))
        command = [*engines.command(engine, script, Path(folder)), "--run", "bench", "--threads", str(2 // workers)]
        started = time.perf_counter()
        processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(workers)]
        reports = [process.communicate()[1] for process in processes]
        took = time.perf_counter() - started
        if any(process.returncode for process in processes):
            raise RuntimeError("\n".join(reports))
        return took


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve(), help="folder of generated events")
    parser.add_argument("queries", nargs="*", default=QUERIES)
    parser.add_argument("--engine", default="target/release/leat")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-check", action="store_true", help="do not compare the answers with DuckDB's")
    args = parser.parse_intermixed_args()
    wrong = 0
    for name in args.queries:
        nexmark.warm(args.data)
        rounds = [[run(args.engine, name, args.data, workers) for workers in (1, 2)] for _ in range(args.rounds)]
        one, two = (statistics.median(times) for times in zip(*rounds, strict=True))
        print(
            f"{name} one worker {one:.2f} s | two workers {two:.2f} s | {one / two:.0%} of the throughput", flush=True
        )
        if not args.no_check:
            with tempfile.TemporaryDirectory() as folder:
                output = Path(folder) / "answer"
                run(args.engine, name, args.data, 2, output)
                fault = answers.difference(nexmark.batch_database(args.data), nexmark.query_texts(name)[1], output)
            print(name, fault or "right", flush=True)
            wrong += fault is not None
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
