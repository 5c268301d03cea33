"""usage: check_notices.py WHEEL

Fails if the wheel carries a library and lacks its notice.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from zipfile import ZipFile

NOTICE_OF = {"libcrypto": "libssl", "libonnx_proto": "libonnx"}


def lacking_notice(files: Iterable[str]) -> list[str]:
    listing = "\n".join(files)
    libraries = re.findall(r"/(lib\w+)[^/\n]*\.so[^/\n]*$", listing, re.MULTILINE)
    notices = re.findall(r"\.dist-info/licenses/([^/\n]+)\.txt$", listing, re.MULTILINE)
    return [library for library in libraries if NOTICE_OF.get(library, library) not in notices]


if __name__ == "__main__" and (lacking := lacking_notice(ZipFile(sys.argv[1]).namelist())):
    sys.exit(f"error: the wheel has no notice for {', '.join(lacking)}; api/python/notices.cmake collects them")
