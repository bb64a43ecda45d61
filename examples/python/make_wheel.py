"""Packs the files that it is given into kernels-1.0-py3-none-any.whl, for trying wavemend out."""

import base64
import hashlib
import sys
import zipfile
from pathlib import Path

INFO = "kernels-1.0.dist-info"

files = {f"kernels/{path.name}": path.read_bytes() for path in map(Path, sys.argv[1:])}
files[f"{INFO}/METADATA"] = b"Metadata-Version: 2.1\nName: kernels\nVersion: 1.0\n"
files[f"{INFO}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
with zipfile.ZipFile("kernels-1.0-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
    record = ""
    for name, contents in files.items():
        wheel.writestr(name, contents)
        digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(contents)}\n"
    wheel.writestr(f"{INFO}/RECORD", f"{record}{INFO}/RECORD,,\n")
