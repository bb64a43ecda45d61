"""The ``wavemend`` command."""

import sys

from . import _native


def main() -> int:
    """Run the command that the process's arguments name, and return its exit status."""
    return _native.main(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
