"""Whole applications: the regions that fit go to the NPU, and the rest stays ONNX for ONNX Runtime.

    source, samples -> trace -> regions -> (windows | buckets) -> confirm in float -> quantize, compile -> Application

`delegate.py` has that order. Only `application.py`, `report.py` and `load.py` may be imported without the onnx package.
"""
