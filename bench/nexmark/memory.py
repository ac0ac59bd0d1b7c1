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


def multiplied(script: str, copies: int) -> str:
    """The job with each bid repeated under `copies` auction ids, which multiplies the state that is kept by auction."""
    view = (
        f"CREATE VIEW bid AS SELECT auction * {copies} + n AS auction, bidder, price, channel, url, ts, extra\n"
        f"FROM bids CROSS JOIN UNNEST(ARRAY{list(range(copies))}) AS t (n);\n"
    )
    renamed = script.replace("CREATE TABLE bid ", "CREATE TABLE bids ")
    return renamed.replace("CREATE TABLE answer", view + "CREATE TABLE answer")


def run(engine: str, text: str, flags: list[str]) -> nexmark.Cost:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder) / "job.sql"
        script.write_text(text)
        return nexmark.measure([*engines.command(engine, script, Path(folder)), *flags])


def fault(engine: str, name: str, data: Path, flags: list[str]) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "answer"
        run(engine, nexmark.job_script(name, data, output), flags)
        return answers.difference(nexmark.batch_database(data), nexmark.query_texts(name)[1], output)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve(), help="folder of generated events")
    parser.add_argument("queries", nargs="*", default=QUERIES)
    parser.add_argument("--engine", default="target/release/leat")
    parser.add_argument("--memory", default="256MiB")
    parser.add_argument("--check", action="store_true", help="compare the answers with DuckDB's, and time nothing")
    parser.add_argument("--copies", type=int, help="run only under the budget, with each bid this many times")
    args = parser.parse_intermixed_args()
    flags, wrong = ["--memory", args.memory], 0
    for name in args.queries:
        if args.check:
            found = fault(args.engine, name, args.data, flags)
            wrong += found is not None
            print(name, found or "right", flush=True)
            continue
        nexmark.warm(args.data)
        script = nexmark.job_script(name, args.data, None)
        if args.copies:
            cost = run(args.engine, multiplied(script, args.copies), flags)
            print(f"{name} x{args.copies} {args.memory} {cost.wall:.2f} s, {cost.peak_mib:.0f} MiB", flush=True)
            continue
        free, bound = (run(args.engine, script, chosen) for chosen in ([], flags))
        print(
            f"{name} no budget {free.wall:.2f} s, {free.peak_mib:.0f} MiB | {args.memory} {bound.wall:.2f} s, "
            f"{bound.cpu:.2f} cpu-s, {bound.peak_mib:.0f} MiB | {bound.wall / free.wall:.2f}x the time",
            flush=True,
        )
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
