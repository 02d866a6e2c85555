"""Only gguf's quantized types are used, not its tokenizer converters."""

excludedimports = ["mistral_common", "sentencepiece", "transformers"]
