"""`npuc delegate`. api/cli/delegate.cpp has its flags."""

from __future__ import annotations

from typing import Any

from npuc import _native
from npuc._command import print_result
from npuc._delegate import delegate
from npuc._errors import Error
from npuc._folder import try_out_folder


def main(request: dict[str, Any]) -> int:
    options, folder, as_json = request["options"], request["folder"], request["json"]
    if folder:
        _native.require_device_tools(options.get("target", "v73"))
        try_out_folder(folder, [request["model"]])
    application = delegate(request["model"], request["samples"], **options)
    text = application.to_text(request["verbose"])
    if application.meets_target is False:
        if as_json:
            print_result(application.to_json())
        raise Error(f"no mix that was tried reaches {options['target_sqnr']:g} dB\n{text.rstrip()}")
    if not folder:
        print_result(application.to_json() if as_json else text)
        return 0
    reading = {name: options[name] for name in ("native_raw", "max_memory") if name in options}
    written = application.save_for_device(folder, **request["device"], **reading)
    print_result(written.to_json() if as_json else text + written.to_text())
    return 0
