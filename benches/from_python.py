"""Times the audit of each sample from Python, and the start of the command.

Run it with a release build installed. It fails if the median audit takes 2 ms or more.
"""

import functools
import pathlib
import statistics
import subprocess
import sys
import timeit

import wavemend

LIMIT_MS = 2
SAMPLES = pathlib.Path(__file__).parents[1] / "samples"


def median_ms(call, runs):
    return 1000 * statistics.median(timeit.repeat(call, number=1, repeat=runs))


def findings(code):
    return wavemend.audit(code).findings


def main():
    times = {
        path.name: median_ms(functools.partial(findings, path.read_bytes()), 1000)
        for path in sorted(SAMPLES.glob("*.co"))
    }
    for name, time in times.items():
        print(f"wavemend.audit({name}).findings: {time:.2f} ms")
    command = [pathlib.Path(sys.executable).with_name("wavemend"), "--version"]
    print(f"wavemend --version: {median_ms(lambda: subprocess.check_output(command), 50):.0f} ms")
    return max(times.values()) >= LIMIT_MS


if __name__ == "__main__":
    sys.exit(main())
