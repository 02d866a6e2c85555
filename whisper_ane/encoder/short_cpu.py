from whisper_ane.encoder.cpu import CpuEncoder as ShortWindowEncoder  # noqa: F401
