"""onnxruntime imports these only to describe a machine in bug reports."""

excludedimports = ["cpuinfo", "py3nvml", "tensorflow", "torch", "transformers"]
