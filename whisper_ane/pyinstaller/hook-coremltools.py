"""Running a model needs none of the frameworks that coremltools converts from."""

excludedimports = [
    "executorch", "jax", "libsvm", "matplotlib", "pandas", "pytest", "scipy", "sklearn",
    "tensorflow", "torch", "torchao", "torchaudio", "torchvision", "transformers", "xgboost",
]  # fmt: skip
