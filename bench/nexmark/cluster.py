"""Runs one job on several leat workers."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack

PATIENCE_SECONDS = 600


def run(command: list[str], count: int) -> None:
    """`command` is `leat run SCRIPT --state DIR`. Raises RuntimeError if a worker fails or has no share."""
    # A short job would be over before the second worker started, so each stops once it has joined the run.
    environment = os.environ | {"LEAT_FREEZE_AT": "started"}
    flags = ["--threads", "1", "--commit-interval", "100ms", "--session-timeout", "10min"]
    with ExitStack() as stack:
        workers = []
        for _ in range(count):
            worker = subprocess.Popen([*command, *flags], env=environment, stderr=subprocess.PIPE, text=True)
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
            os.waitid(os.P_PID, worker.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        for worker in workers:
            worker.send_signal(signal.SIGCONT)
        for worker in workers:
            try:
                _, said = worker.communicate(timeout=PATIENCE_SECONDS)
            except subprocess.TimeoutExpired as error:
                raise RuntimeError(f"a worker did not end in {PATIENCE_SECONDS} s") from error
            if worker.returncode:
                raise RuntimeError(f"a worker failed: {said[:600]}")
    status = subprocess.run([command[0], "status", *command[2:], "--json"], capture_output=True, check=True)
    # The reason why a finished task left its last worker names that worker.
    owners = {task["reason"].split()[1] for task in json.loads(status.stdout)["tasks"]}
    if len(owners) != count:
        raise RuntimeError(f"{len(owners)} of {count} workers ran tasks")
