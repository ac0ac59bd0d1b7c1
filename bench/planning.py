"""Times the planning of large scripts, and of ones a tenth their size. Usage: planning.py LEAT"""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

TABLE = "CREATE VIEW t AS SELECT * FROM (VALUES (2)) AS t (a);"
MAX_RATIO = 20


def chain(separator: str, count: int, term: str) -> str:
    return separator.join(term.format(n=n, next=n + 1) for n in range(count))


def views(count: int) -> str:
    steps = chain("", count, "CREATE VIEW v{next} AS SELECT a + 1 AS a FROM v{n};")
    return f"CREATE VIEW v0 AS SELECT a FROM t; {steps} SELECT a FROM v{count}"


# Each has its size, its query, and its answer.
SCRIPTS: dict[str, tuple[int, Callable[[int], str], Callable[[int], int]]] = {
    "terms of a sum": (490, lambda n: f"SELECT {chain(' + ', n, 'a * {n}')} FROM t", lambda n: n * (n - 1)),
    "terms of an OR": (490, lambda n: f"SELECT a FROM t WHERE {chain(' OR ', n, 'a = {n}')}", lambda _: 2),
    "values in an IN": (100_000, lambda n: f"SELECT a FROM t WHERE a IN ({chain(', ', n, '{n}')})", lambda _: 2),
    "branches of a CASE": (
        10_000,
        lambda n: f"SELECT CASE a {chain(' ', n, 'WHEN {n} THEN 7')} END FROM t",
        lambda _: 7,
    ),
    "rows of VALUES": (50_000, lambda n: f"SELECT COUNT(*) FROM (VALUES {chain(', ', n, '({n})')})", lambda n: n),
    "views": (1000, views, lambda n: n + 2),
}


def seconds(leat: str, query: str, answer: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "job.sql")
        script.write_text(TABLE + query)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run = subprocess.run([leat, "run", script, "--format", "csv"], check=True, capture_output=True, text=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if run.stdout.split()[1:] != [str(answer)]:
        sys.exit(f"expected {answer}, and got {run.stdout}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(leat: str) -> None:
    ratios = []
    for name, (size, query, answer) in SCRIPTS.items():
        small, large = (seconds(leat, query(count), answer(count)) for count in (size // 10, size))
        print(f"{size:>7,} {name:<20} {large:6.3f} s, {large / small:4.1f} times a tenth of them")
        ratios.append(large / small)
    if max(ratios) > MAX_RATIO:
        sys.exit(f"ten times the script must take at most {MAX_RATIO} times as long")


if __name__ == "__main__":
    main(*sys.argv[1:])
