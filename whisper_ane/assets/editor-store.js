// The transcript's lines, their history, and saving them. A change shows at once, and is sent in
// order. A line is never altered: a change puts new lines, with new ids, in the place of old ones.

const TYPING_PAUSE = 1500; // ms; typing with shorter pauses is undone in one step
const RETRY = 1500; // ms

export async function ask(route, body) {
  const request = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(route, request).catch(() => {
    throw new Error("The editor has stopped. Copy your last change, and run `whisper-ane edit` again.");
  });
  const answer = await response.json();
  if (response.ok) return answer;
  throw Object.assign(new Error(answer.error), { isConflict: response.status === 409 });
}

export class Store {
  lines = [];
  talkTime = new Map();
  done = [];
  undone = [];
  error = null;
  #revision = 0;
  #unsent = []; // each is the edits of one change
  #sending = null;
  #formatsAsked = 0;
  #formatsWritten = 0;

  // `view` has onSplice, onChange, onTimed, onStatus, onNotice and onConflict.
  constructor(view) {
    this.view = view;
  }

  get hasUnsent() {
    return this.#unsent.length > 0;
  }

  get isWritingFormats() {
    return this.#formatsWritten < this.#formatsAsked;
  }

  // The lines that only this page has.
  get unsentLines() {
    const made = new Set(this.#unsent.flat().flatMap((edit) => edit.after));
    return this.lines.filter((line) => made.has(line));
  }

  open(transcript) {
    this.lines = transcript.lines;
    this.talkTime = new Map(transcript.talkTime);
    this.#revision = transcript.revision;
    [this.done, this.undone, this.#unsent, this.error] = [[], [], [], null];
    this.#awaitFormats();
  }

  async isOutdated() {
    if (this.hasUnsent) return false;
    const seen = this.#revision;
    try {
      const revision = await ask("revision");
      if (this.hasUnsent || seen !== this.#revision) return false;
      if (this.error) this.#awaitFormats();
      return revision !== seen;
    } catch (error) {
      this.#report(error);
      return false;
    }
  }

  // Its words and times are the old line's until the server has timed it.
  derive(line, changes) {
    return { ...line, confirmed: [], ...changes, id: crypto.randomUUID() };
  }

  // Each edit is {before, after}. `caret` is where the cursor was, for undo.
  change(edits, caret, isTyping = false) {
    const last = this.done.at(-1);
    const goesOn = isTyping && last?.typedAt > Date.now() - TYPING_PAUSE;
    if (goesOn && last.edits[0].after[0] === edits[0].before[0]) {
      last.edits = [{ before: last.edits[0].before, after: edits[0].after }];
      last.typedAt = Date.now();
    } else {
      this.done.push({ edits, caret, typedAt: isTyping ? Date.now() : 0 });
    }
    this.undone = [];
    this.#apply(edits);
  }

  undo() {
    return this.#reverse(this.done, this.undone);
  }

  redo() {
    return this.#reverse(this.undone, this.done);
  }

  async untilSent() {
    await this.#sending;
  }

  #reverse(from, to) {
    const step = from.pop();
    if (!step) return null;
    const edits = step.edits.map(({ before, after }) => ({ before: after, after: before })).reverse();
    to.push({ edits, caret: step.caret });
    this.#apply(edits);
    return to.at(-1);
  }

  #apply(edits) {
    for (const { before, after } of edits) {
      const at = this.lines.indexOf(before[0]);
      this.lines.splice(at, before.length, ...after);
      this.view.onSplice(at, before, after);
    }
    this.#unsent.push(edits);
    this.#sending ??= this.#send().finally(() => (this.#sending = null));
    this.view.onChange();
  }

  async #send() {
    while (this.hasUnsent) {
      const count = this.#unsent.length;
      const edits = this.#unsent.flat();
      try {
        const answer = await ask("change", {
          revision: this.#revision,
          edits: edits.map(({ before, after }) => ({
            old: before.map((line) => line.id),
            new: after.map(({ id, text, speaker, confirmed }) => ({ id, text, speaker, confirmed })),
          })),
        });
        const made = edits.flatMap((edit) => edit.after);
        answer.lines.forEach(({ start, end, words }, at) => Object.assign(made[at], { start, end, words }));
        this.#revision = answer.revision;
        this.talkTime = new Map(answer.talkTime);
        this.#unsent.splice(0, count);
        this.error = null;
        this.#awaitFormats();
        this.view.onTimed(made);
      } catch (error) {
        this.#report(error);
        if (error.isConflict) return this.view.onConflict(error);
        await new Promise((resolve) => setTimeout(resolve, RETRY));
      }
    }
  }

  // One request at a time, as a browser has few connections and the player needs one.
  async #awaitFormats() {
    const isAsking = this.isWritingFormats;
    this.#formatsAsked += 1;
    this.view.onStatus();
    while (!isAsking && this.isWritingFormats) {
      const asked = this.#formatsAsked;
      try {
        (await ask("formats")).forEach(this.view.onNotice);
        if (!this.hasUnsent) this.error = null;
      } catch (error) {
        this.error = error;
      }
      this.#formatsWritten = asked;
      this.view.onStatus();
    }
  }

  #report(error) {
    this.error = error;
    this.view.onStatus();
  }
}
