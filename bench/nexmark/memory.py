#!/usr/bin/env python3
"""Runs the Nexmark queries with the most state under a memory budget, beside runs without one."""

import argparse
import sys
import tempfile
from pathlib import Path

import answers
import engines
import nexmark

QUERIES = ["q09", "q16", "q18", "q19", "q20"]


def run(engine: str, name: str, data: Path, flags: list[str], output: Path | None = None) -> nexmark.Cost:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder) / f"{name}.sql"
        script.write_text(nexmark.job_script(name, data, output))
        return nexmark.measure([*engines.command(engine, script, Path(folder)), *flags])


def fault(engine: str, name: str, data: Path, flags: list[str]) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "answer"
        run(engine, name, data, flags, output)
        return answers.difference(nexmark.batch_database(data), nexmark.query_texts(name)[1], output)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve(), help="folder of generated events")
    parser.add_argument("queries", nargs="*", default=QUERIES)
    parser.add_argument("--engine", default="target/release/leat")
    parser.add_argument("--memory", default="256MiB")
    parser.add_argument("--check", action="store_true", help="compare the answers with DuckDB's, and time nothing")
    args = parser.parse_intermixed_args()
    flags, wrong = ["--memory", args.memory], 0
    for name in args.queries:
        if args.check:
            found = fault(args.engine, name, args.data, flags)
            wrong += found is not None
            print(name, found or "right", flush=True)
            continue
        nexmark.warm(args.data)
        free, bound = (run(args.engine, name, args.data, chosen) for chosen in ([], flags))
        print(
            f"{name} no budget {free.wall:.2f} s, {free.peak_mib:.0f} MiB | {args.memory} {bound.wall:.2f} s, "
            f"{bound.cpu:.2f} cpu-s, {bound.peak_mib:.0f} MiB | {bound.wall / free.wall:.2f}x the time",
            flush=True,
        )
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
