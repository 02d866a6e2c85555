// Playing the recording: the transport, the timeline, and pausing for the typist.

const RESUME_AFTER = 1200; // ms without a key
const STEP_BACK = 1; // seconds that are heard again after a pause

export function clock(seconds) {
  const text = new Date(seconds * 1000).toISOString().slice(14, 19);
  return seconds >= 3600 ? `${Math.floor(seconds / 3600)}:${text}` : text.replace(/^0/, "");
}

export class Player {
  #audio = document.querySelector("audio");
  #button = document.querySelector("#play");
  #position = document.querySelector("#timeline input");
  #speed = document.querySelector("#speed");
  #stopAt = Infinity;
  #resuming = null;
  #frame = 0;
  #onTime;

  // onTime(seconds, wasSought) is called for each frame while it plays.
  constructor(onTime) {
    const audio = this.#audio;
    this.#onTime = onTime;
    const tick = (wasSought = false) => {
      if (audio.currentTime >= this.#stopAt) this.#pause();
      this.#position.max = audio.duration || 0;
      this.#position.value = audio.currentTime;
      this.#button.classList.toggle("playing", !audio.paused);
      this.#button.ariaLabel = audio.paused ? "Play" : "Pause";
      const text = `${clock(audio.currentTime)} / ${clock(audio.duration || 0)}`;
      if (this.#position.ariaValueText !== text) {
        this.#position.ariaValueText = document.querySelector("#clock").textContent = text;
      }
      onTime(audio.currentTime, wasSought);
      cancelAnimationFrame(this.#frame);
      if (!audio.paused) this.#frame = requestAnimationFrame(() => tick());
    };
    for (const name of ["play", "pause", "durationchange", "timeupdate"]) {
      audio.addEventListener(name, () => tick());
    }
    this.#position.addEventListener("input", () => {
      this.#stopAt = Infinity;
      audio.currentTime = this.#position.value;
      tick(true);
    });
    this.#speed.addEventListener("change", () => (audio.playbackRate = this.#speed.value));
  }

  open(hasRecording) {
    document.querySelector("#transport").hidden = !hasRecording;
    if (hasRecording && !this.#audio.src) this.#audio.src = "recording.wav";
  }

  play(start, stopAt = Infinity) {
    if (!this.#audio.src) return;
    this.#pause();
    this.#stopAt = stopAt;
    this.#audio.currentTime = Math.max(0, start);
    this.#audio.play().catch(() => {}); // it is refused when a pause comes first
  }

  jumpTo(start) {
    this.play(start);
    this.#onTime(start, true);
  }

  // Goes on playing from there, or else plays only this much.
  hear(start, end) {
    this.play(start, this.#isListening ? Infinity : end);
  }

  playOrPause() {
    if (this.#isListening) this.#pause();
    else this.play(this.#audio.ended ? 0 : this.#audio.currentTime - STEP_BACK);
  }

  skip(seconds) {
    this.play(this.#audio.currentTime + seconds);
  }

  changeSpeed(step) {
    const speed = this.#speed;
    speed.selectedIndex = Math.min(Math.max(0, speed.selectedIndex + step), speed.length - 1);
    this.#audio.playbackRate = speed.value;
  }

  waitForTypist() {
    if (!this.#isListening || !document.querySelector("#pauses").checked) return;
    this.#pause();
    this.#resuming = setTimeout(() => this.play(this.#audio.currentTime - STEP_BACK), RESUME_AFTER);
  }

  // One lane for each speaker.
  drawTimeline(lines, lanes, colourOf) {
    const canvas = document.querySelector("canvas");
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const context = canvas.getContext("2d");
    const scale = canvas.width / (this.#audio.duration || lines.at(-1)?.end);
    const height = canvas.height / Math.max(1, lanes.length);
    for (const { start, end, speaker } of lines) {
      const top = Math.max(0, lanes.indexOf(speaker)) * height;
      context.fillStyle = colourOf(speaker);
      context.fillRect(start * scale, top + height * 0.12, (end - start) * scale, height * 0.76);
    }
  }

  get #isListening() {
    return this.#resuming !== null || (!this.#audio.paused && this.#stopAt === Infinity);
  }

  #pause() {
    clearTimeout(this.#resuming);
    this.#resuming = null;
    this.#stopAt = Infinity;
    this.#audio.pause();
  }
}
