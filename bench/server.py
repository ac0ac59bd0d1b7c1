#!/usr/bin/env python3
"""Times job servers: from submit to start, from cancel to end, a burst of short jobs, and lists of many jobs."""

import argparse
import http.client
import json
import math
import random
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

TOKEN = "benchmark"
BURST = 1000
TEMPLATES = {"clock": ["/bin/date", "+%s.%N"], "nap": ["/bin/sh", "-c", "echo up; exec sleep 1000"]}

# Copies one finished job's row, under new ids, until there are enough.
FILL = """
WITH RECURSIVE numbers(n) AS (
    SELECT MAX(sequence) + 1 FROM leat_server_jobs UNION ALL SELECT n + 1 FROM numbers WHERE n < {jobs})
INSERT INTO leat_server_jobs (sequence, id, executor, version, status, finished_at, record, definition)
SELECT n, CAST(1000000000000000 + n AS TEXT), executor, version, status, finished_at,
    REPLACE(record, id, CAST(1000000000000000 + n AS TEXT)), definition
FROM numbers, leat_server_jobs WHERE id = '{model}'
"""


class Api:
    def __init__(self, port: int) -> None:
        self.port = port

    def call(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, f"/api/v1/{path}", None if body is None else json.dumps(body).encode(), headers)
            response = connection.getresponse()
            answer = json.load(response)
        expect(response.status < 300, answer)
        return answer

    def submit(self, template: str) -> str:
        return str(self.call("POST", "jobs", {"template": template})["id"])

    def await_end(self, job: str, status: str) -> None:
        found = until(lambda: (shown := self.call("GET", f"jobs/{job}"))["finished_at"] and shown)
        expect(found["status"] == status and len(found["attempts"]) == 1, found)

    def log(self, job: str) -> str:
        return str(self.call("GET", f"jobs/{job}/logs")["text"])


def expect(condition: bool, seen: object) -> None:
    if not condition:
        raise RuntimeError(f"wrong answer: {seen}")


def until(look: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + 120
    while not (found := look()):
        expect(time.monotonic() < deadline, "none in two minutes")
        time.sleep(0.005)
    return found


@contextmanager
def server(engine: str, folder: Path, database: str, name: str, slots: int) -> Iterator[Api]:
    command = [engine, "server", "--listen=127.0.0.1:0", f"--data-dir={name}", f"--max-running-jobs={slots}"]
    log = folder / f"{name}.log"
    variables = {"LEAT_TOKEN": TOKEN, "LEAT_DB": database, "PATH": "/usr/bin:/bin"}
    with log.open("w") as output, subprocess.Popen(command, cwd=folder, env=variables, stderr=output) as process:
        try:
            until(lambda: process.poll() is not None or "listening" in log.read_text())
            if not (address := re.search(r"http://127.0.0.1:(\d+)", log.read_text())):
                raise RuntimeError(log.read_text())
            yield Api(int(address[1]))
        finally:
            process.terminate()


def report(what: str, count: int, measure: Callable[[], float]) -> None:
    times = sorted(measure() * 1000 for _ in range(count))
    median, p99 = times[count // 2], times[math.ceil(count * 0.99) - 1]
    print(f"{what:<52} median {median:6.1f} ms   p99 {p99:6.1f} ms   of {count}", flush=True)


def start_time(api: Api) -> float:
    """From before the request is sent, to the clock as the job's own process reads it."""
    time.sleep(random.uniform(0, 0.1))  # Keeps submissions out of step with the servers' polling.
    sent = time.time()
    job = api.submit("clock")
    time.sleep(0.02)
    api.await_end(job, "succeeded")
    return float(api.log(job)) - sent


def cancel_time(api: Api) -> float:
    job = api.submit("nap")
    until(lambda: api.log(job))
    time.sleep(random.uniform(0, 0.1))
    sent = time.perf_counter()
    api.call("POST", f"jobs/{job}/cancel")
    api.await_end(job, "cancelled")
    return time.perf_counter() - sent


def list_time(api: Api, query: str, expected: int) -> float:
    sent = time.perf_counter()
    jobs = api.call("GET", f"jobs?{query}")["jobs"]
    took = time.perf_counter() - sent
    expect(len({job["id"] for job in jobs}) == expected, f"{len(jobs)} jobs for {query}")
    return took


def burst(apis: list[Api]) -> None:
    started = time.perf_counter()
    with ThreadPoolExecutor(6) as callers:
        jobs = list(callers.map(lambda index: apis[index % len(apis)].submit("clock"), range(BURST)))
    until(lambda: not any(apis[0].call("GET", f"jobs?status={s}&limit=1")["jobs"] for s in ("queued", "started")))
    took = time.perf_counter() - started
    for job in jobs:
        apis[0].await_end(job, "succeeded")
    print(f"{BURST} short jobs on {len(apis)} servers: {took:.1f} s, {BURST / took:.0f} a second", flush=True)


def fill(database: str, model: str, jobs: int) -> None:
    statement = FILL.format(model=model, jobs=jobs)
    if database.startswith("sqlite://"):
        with closing(sqlite3.connect(database.removeprefix("sqlite://"), timeout=60)) as connection, connection:
            connection.execute(statement)
    else:
        subprocess.run(["psql", "-Xq", "-c", statement, database], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="target/release/leat", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--db", help="the URL of an empty PostgreSQL database, to use in place of SQLite")
    parser.add_argument("--jobs", type=int, default=100_000, help="how many jobs are stored")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as servers:
        database = args.db or f"sqlite://{name}/jobs.db"

        def start(server_name: str, slots: int) -> Api:
            return servers.enter_context(server(args.engine, Path(name), database, server_name, slots))

        owner, front = start("owner", 16), start("front", 0)
        if owner.call("GET", "jobs")["jobs"]:
            parser.error("the database is not empty")
        for template, command in TEMPLATES.items():
            owner.call("PUT", f"templates/{template}", {"command": command})
        model = owner.submit("clock")
        owner.await_end(model, "succeeded")
        fill(database, model, args.jobs)
        print(f"With {args.jobs} jobs stored in {database.split(':')[0]}:")
        report("list the newest 50", 200, lambda: list_time(front, "limit=50", 50))
        report("list the oldest 50", 200, lambda: list_time(front, "cursor=51", 50))
        report("list 1,000", 100, lambda: list_time(front, "limit=1000", 1000))
        report("list a status that none has", 200, lambda: list_time(front, "status=failed", 0))
        report("submit to start, on the same server", 200, lambda: start_time(owner))
        report("submit to start, on another server", 200, lambda: start_time(front))
        report("cancel to cancelled, through another server", 30, lambda: cancel_time(front))
        burst([owner, start("second", 16), start("third", 16)])
    return 0


if __name__ == "__main__":
    sys.exit(main())
