"""For each line of JSON, runs a command in a process of its own, and prints how many changes it made, or "killed".

With `kill_at`, signal 9 ends it just before that change. Those in temporary folders do not count.
"""

import json
import os
import signal
import sys
from importlib import import_module

from click.testing import CliRunner

from splox.cli import main

CHANGES = {"os.rename": 1, "os.symlink": 1, "os.remove": 0, "shutil.rmtree": 0, "ctypes.dlsym": 1}


def run(order):
    os.environ.clear(), os.environ.update(order["environ"])
    changes, pid, scratch = [], os.getpid(), os.environ["SPLOX_HOME"] + "/tmp"

    def count(event, arguments):
        place = str(arguments[CHANGES[event]]) if event in CHANGES else ""
        is_change = place.startswith(("renameat2", "renamex_np")) or (
            place.startswith(order["root"]) and not place.endswith(".tmp")
        )
        if is_change and not place.startswith(scratch) and os.getpid() == pid:
            if len(changes) == order["kill_at"]:
                os.kill(pid, signal.SIGKILL)
            changes.append(place)

    sys.addaudithook(count)
    result = CliRunner().invoke(main, order["arguments"])
    print(json.dumps(result.output + repr(result.exception) if result.exit_code else len(changes)), flush=True)


for line in sys.stdin:
    for name in (order := json.loads(line))["modules"]:  # once, and not in each run
        import_module(name)
    if not (child := os.fork()):
        try:
            run(order)
        finally:
            os._exit(0)
    if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL:
        print('"killed"', flush=True)
