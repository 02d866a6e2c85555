"""A model's Core ML packages, as entries of the cache."""

from dataclasses import dataclass

from whisper_ane.bundle.bundle import Bundle, ShortEncoder
from whisper_ane.encoder.coreml.cache import Stage


@dataclass(frozen=True)
class Packages:
    full: list[Stage]  # in the order in which they run
    short: list[tuple[ShortEncoder, list[Stage]]]  # shortest first

    @classmethod
    def of(cls, bundle: Bundle, simulated: bool) -> "Packages":
        full = [Stage.of(package, simulated) for package in bundle.packages()]
        short = [
            (encoder, [Stage.of(package, simulated) for package in encoder.packages])
            for encoder in bundle.short_encoders()
        ]
        return cls(full, short)

    @property
    def short_stages(self) -> list[Stage]:
        return [stage for _, stages in self.short for stage in stages]

    @property
    def all_stages(self) -> list[Stage]:
        return self.full + self.short_stages
