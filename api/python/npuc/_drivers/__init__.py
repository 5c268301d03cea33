"""Programs that are copied into a folder, to run it on a device. They need ONNX Runtime, and nothing of npuc."""
