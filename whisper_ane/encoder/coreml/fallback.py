"""Which compute units get the next window."""

import logging
import math
from collections.abc import Collection
from time import monotonic

from whisper_ane.encoder.coreml import BOTH_ENGINES, placement
from whisper_ane.encoder.coreml.cache import Packages
from whisper_ane.encoder.coreml.warmup import CacheMisses, WarmUp

FALLBACK_ORDER = ("ane", "gpu", "cpu")
NEVER_HITS = (
    "macOS does not keep its preparation of this model, and repeats it at every load. "
    "`--compute-units ane` waits for that"
)

log = logging.getLogger(__name__)


def describe_wrong_units(units: Collection[str]) -> str:
    return (
        f"In its self-check, this model gave wrong numbers on the {' and '.join(units)} units, so "
        "others run it. `whisper-ane generate --force` checks again."
    )


class Backoff:
    """Something that has failed is left alone for a while, and for longer each time."""

    _GROWTH, _LONGEST_SECONDS = 6, 3600

    def __init__(self, first_seconds: float = 10) -> None:
        self._seconds = first_seconds
        self._retry_at = -math.inf

    def is_waiting(self) -> bool:
        return monotonic() < self._retry_at

    def fail(self) -> None:
        self._retry_at = monotonic() + self._seconds
        self._seconds = min(self._seconds * self._GROWTH, self._LONGEST_SECONDS)

    def retry_now(self) -> None:
        self._retry_at = -math.inf


class UnitChooser:
    """The units that were asked for, unless they failed lately or are still being prepared."""

    def __init__(self, requested: str, packages: Packages, warm_up: WarmUp) -> None:
        stages, wrong = packages.full, packages.wrong_units
        self.label = "simulated Core ML" if stages[0].simulated else "Core ML"
        self.waits_for_ane = requested == "ane"
        first = "ane" if requested in ("auto", BOTH_ENGINES) else requested
        order = [first, *FALLBACK_ORDER[1:]]
        if first in wrong or (first == "all" and wrong):
            log.warning("%s", describe_wrong_units(wrong))
            del order[0]
        self._backoffs = {units: Backoff() for units in order if units not in wrong}
        self._stages, self._warm_up = stages, warm_up
        self.cache_misses = CacheMisses(stages[0])
        self._is_warming = self._is_ane_ready = False
        self._last_reason = ""
        # At once, so that it happens even if the caller exits straight away.
        if "ane" in self._backoffs and not warm_up.is_done():
            self._start_warm_up()

    def choose(self, tried: Collection[str]) -> str | None:
        """None when all have failed. It may give "ane" early: see `must_wait_for`."""
        usable = [
            units
            for units, backoff in self._backoffs.items()
            if units not in tried and not backoff.is_waiting()
        ]
        if "ane" in usable and not self._check_ane():
            usable.remove("ane")
        if not usable:
            for backoff in self._backoffs.values():  # the next window gets a fresh try
                backoff.retry_now()
            return None
        if self.must_wait_for(usable[0]) and not self.waits_for_ane and len(usable) > 1:
            return usable[1]
        return usable[0]

    def must_wait_for(self, units: str) -> bool:
        return units == "ane" and not self._is_ane_ready

    def _check_ane(self) -> bool:
        """Whether the Neural Engine is ready or on its way. If it is neither, this says why."""
        if self._is_ane_ready or (self._is_warming and self._warm_up.is_running()):
            return True
        has_just_warmed, self._is_warming = self._is_warming, False
        found = placement.recall_all(self._stages)
        if found is not None:
            reason = placement.why_not_on_ane(found)
            self._is_ane_ready = reason is None
        elif has_just_warmed:
            reason = self._warm_up.failure() or "the process that prepared it ended early"
        else:
            self._start_warm_up()
            return True
        if reason:
            self._leave_ane(reason)
        return self._is_ane_ready

    def _leave_ane(self, reason: str) -> None:
        self._backoffs["ane"].fail()
        if reason == self._last_reason:
            return
        self._last_reason = reason
        log.warning(
            "%s cannot run this model on the Neural Engine: %s. The GPU runs it instead; see "
            "`whisper-ane doctor`.",
            self.label,
            reason,
        )

    def _start_warm_up(self) -> None:
        self._warm_up.start()
        self._is_warming = True
        log.info(
            "%s is preparing this model for the Neural Engine, once, in a process that finishes "
            "even if this one ends (`whisper-ane doctor` shows it).%s",
            self.label,
            "" if self.waits_for_ane else " Until then the GPU runs it.",
        )

    def note_failure(self, units: str) -> None:
        self._backoffs[units].fail()
        if units == "ane":
            self._is_ane_ready = False  # its placement is read again before the next try

    def note_cache_miss(self) -> None:
        """A prepared model was slow to load, and the load was given up."""
        self.cache_misses.add()
        self._is_ane_ready = False
        if self.cache_misses.never_hits():  # preparing it again would only fill the disk
            self._leave_ane(NEVER_HITS)
            return
        for stage in self._warm_up.stages:
            placement.forget(stage)
