"""A dictation window. Usage: dictation.py [--model base] [--file AUDIO]

Final text is black and the current guess grey. With --file, a recording stands in for the
microphone.
"""

import argparse
import threading
import tkinter as tk
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from tkinter import ttk
from typing import Any

import whisper_ane
from whisper_ane.audio.microphone import Microphone


class Playback:
    """Delivers a file at the pace of speech, as a Microphone would."""

    sample_rate = 16_000

    def __init__(self, path: str) -> None:
        self._samples = whisper_ane.load_audio(path)

    @contextmanager
    def recording(self, feed: Callable[[Any], object]) -> Iterator[None]:
        stopped = threading.Event()

        def play() -> None:
            for start in range(0, len(self._samples), 1600):
                if stopped.wait(0.1):
                    return
                feed(self._samples[start : start + 1600])

        player = threading.Thread(target=play, daemon=True)
        player.start()
        yield
        stopped.set()
        player.join()


class Window(tk.Tk):
    def __init__(self, model: str, file: str | None) -> None:
        super().__init__()
        self.title("Dictation")
        self.text = tk.Text(
            self, wrap="word", width=56, height=8, font=("Helvetica", 15), padx=14, pady=12
        )
        self.text.configure(background="white", foreground="black")
        self.text.tag_configure("guess", foreground="#999999")
        self.text.pack(fill="both", expand=True)
        self.button = ttk.Button(self, text="Start", command=self.toggle, state="disabled")
        self.button.pack(side="right", padx=8, pady=8)
        self.label = ttk.Label(self, wraplength=480)
        self.label.pack(side="left", padx=8)

        self.file, self.status = file, "Loading the model"
        self.model: whisper_ane.Model | None = None
        self.live: whisper_ane.LiveStream | None = None
        self.input: ExitStack | None = None
        threading.Thread(target=self.load, args=[model], daemon=True).start()
        self.refresh()

    def load(self, name: str) -> None:
        """Off the UI's thread, so it only leaves notes for `refresh`."""

        def show(progress: whisper_ane.Progress) -> None:
            self.status = progress.detail.capitalize()

        try:
            model = whisper_ane.load_model(name, on_progress=show)
            model.warm_up(on_progress=show)
            self.model, self.status = model, "Ready"
        except whisper_ane.WhisperAneError as error:
            self.status = str(error)

    def toggle(self) -> None:
        assert self.model
        if self.input and self.live:
            self.input.close()
            self.live.finish()
            self.input, self.status = None, "Ready"
            return
        try:
            source = Playback(self.file) if self.file else Microphone()
            if self.live:
                self.live.close()
                self.show_updates()
            self.live, stack = self.model.stream(source.sample_rate), ExitStack()
            stack.enter_context(source.recording(self.live.feed))
            self.input, self.status = stack, "Listening"
        except whisper_ane.WhisperAneError as error:
            self.status = str(error)

    def show_updates(self) -> None:
        for update in self.live.poll() if self.live else ():
            if guess := self.text.tag_ranges("guess"):
                self.text.delete(guess[0], guess[-1])
            self.text.insert("end", update.committed, (), update.tentative, "guess")
            self.text.see("end")

    def refresh(self) -> None:
        try:
            self.show_updates()
        except whisper_ane.WhisperAneError as error:
            self.status = str(error)
        self.label["text"] = self.status
        self.button["text"] = "Stop" if self.input else "Start"
        self.button["state"] = "normal" if self.model else "disabled"
        self.after(50, self.refresh)


if __name__ == "__main__":
    whisper_ane.freeze_support()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--file")
    Window(**vars(parser.parse_args())).mainloop()
