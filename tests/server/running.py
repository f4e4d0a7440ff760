"""`vcd serve` as a process on loopback. For tests and for `scripts/live`."""

import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager

PATIENCE = 120


@contextmanager
def serving(folder, *options, **variables):
    """Gives the process and its URL."""
    command = [sys.executable, "-m", "vcd_torch", "serve", "--index", folder, "--port", "0", *options]
    environment = {name: value for name, value in os.environ.items() if name != "VCD_TOKEN"} | variables
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True, env=environment) as process:
        (guard := threading.Timer(PATIENCE, process.kill)).start()
        try:
            url = re.search(r"http://\S+", line := process.stderr.readline())
            guard.cancel()
            assert url, line + process.stderr.read()
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            yield process, url[0]
        finally:
            guard.cancel()
            process.kill()
