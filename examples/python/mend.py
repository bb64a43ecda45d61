"""Repairs a file, and says what that cost: python mend.py INPUT OUTPUT."""

import sys
from pathlib import Path

import wavemend


def describe(finding: wavemend.Finding) -> str:
    place = finding.source or f"{finding.function}+{finding.offset:#x}"
    return f"{place}: {finding.repair or finding.message}"


def mend(path: Path, output: Path) -> wavemend.Status:
    fixed = wavemend.fix(path, level="warning")
    if not fixed.ok:
        print(fixed, file=sys.stderr)
        return fixed.status
    for finding in fixed.repaired:
        print(describe(finding))
    for change in wavemend.diff(path, fixed, stat=True).sizes:
        print(f"{change.function} grew by {change.new - change.old} bytes on {change.target}")
    wavemend.assert_clean(fixed)
    fixed.save(output)
    return wavemend.Status.CLEAN


if __name__ == "__main__":
    try:
        sys.exit(mend(Path(sys.argv[1]), Path(sys.argv[2])))
    except (wavemend.Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
