// The page: one row for each line, and the commands. A transcript's text is only ever set as text.

import { Player, clock } from "./editor-player.js";
import { Store, ask } from "./editor-store.js";

const COMMIT_AFTER = 250; // ms after a key
const LOOK_FOR_CHANGES = 2000; // ms
const HUES = [215, 18, 145, 280, 185, 330, 45, 100];
// Option types letters on a Mac, and Control switches tabs elsewhere.
const IS_MAC = /Mac|iP/.test(navigator.platform);
const [MODIFIER, COMMAND] = IS_MAC ? ["Ctrl", "⌘"] : ["Alt", "Ctrl"];
const KEYS = [
  ["Esc", "play or pause"],
  [`${COMMAND} Enter`, "play from the cursor"],
  [`${MODIFIER} , .`, "back, forward 3 s"],
  [`${MODIFIER} - =`, "slower, faster"],
  ["Tab", "next doubtful word"],
  ["Shift Enter", "it is right; next"],
  ["Enter", "split the line"],
  ["Backspace", "at its start: join"],
  [`${MODIFIER} 1…9`, "give the line to them"],
  [`${MODIFIER} S`, "move the turn"],
  [`${MODIFIER} R`, "rename the speaker"],
  [`${MODIFIER} C`, "replace all"],
  [`${COMMAND} Z`, "undo; with Shift, redo"],
];

const $ = (selector) => document.querySelector(selector);
const main = $("main");
const rows = new WeakMap(); // of each line that is shown; `row.line` leads back
const hues = new Map();
let people = [];
let typing = null; // {row, caret, timer}, until what was typed has become a change
let isComposing = false;
let lastKeyAt = 0;
let lastCaret = null;
let clicked = null; // the word that the last click selected
let current = null; // the word that is being played

const store = new Store({ onSplice, onChange, onTimed, onStatus, onNotice, onConflict });
const player = new Player(follow);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Rows

// A row's words become elements only when it nears the screen.
const nearScreen = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && showWords(entry.target)),
  { rootMargin: "100%" },
);

function makeRow() {
  const who = element("button", { className: "who", tabIndex: -1, title: "Move to another speaker" });
  const time = element("button", { className: "time", tabIndex: -1, title: "Play from here" });
  const text = element("div", { className: "text", contentEditable: "plaintext-only", dir: "auto" });
  Object.assign(text, { role: "textbox", spellcheck: false, tabIndex: -1 });
  const row = Object.assign(element("div", { className: "line" }, who, time, text), { who, time, text });
  nearScreen.observe(row);
  return row;
}

function show(row, line) {
  rows.set(line, row);
  row.line = line;
  row.who.textContent = line.speaker || "Speaker…";
  row.who.classList.toggle("nobody", !line.speaker);
  row.time.textContent = clock(line.start);
  tint(row, line.speaker);
  if (row.text.textContent !== line.text) row.text.textContent = line.text;
  row.shownWords = null;
  return row;
}

// Each word with its place in the line's text. While a change is on its way, some have none.
function placedWords(line) {
  let from = 0;
  return line.words.flatMap(([text, start, end, isDoubtful]) => {
    const at = line.text.indexOf(text, from);
    if (at < 0) return [];
    from = at + text.length;
    return [{ text, start, end, isDoubtful, at, stop: from }];
  });
}

function showWords(row) {
  const { line, text } = row;
  if (row.shownWords === line.words || typing?.row === row) return;
  const caret = document.activeElement === text && caretNow();
  let from = 0;
  const parts = placedWords(line).flatMap((word) => {
    const span = element("span", { className: word.isDoubtful ? "doubtful" : "", word }, word.text);
    const before = line.text.slice(from, word.at);
    from = word.stop;
    return [before, span];
  });
  text.replaceChildren(...[...parts, line.text.slice(from)].filter((part) => part !== ""));
  row.shownWords = line.words;
  if (caret) select(row, caret.at, caret.stop, caret.isBackward);
}

function markTurnStart(at) {
  const line = store.lines[at];
  if (line) rows.get(line).classList.toggle("first", line.speaker !== store.lines[at - 1]?.speaker);
}

function onSplice(at, before, after) {
  const old = before.map((line) => rows.get(line));
  before.forEach((line) => rows.delete(line));
  let previous;
  after.forEach((line, index) => {
    const row = show(old[index] ?? makeRow(), line);
    if (!old[index]) previous.after(row);
    previous = row;
  });
  for (const row of old.slice(after.length)) {
    nearScreen.unobserve(row);
    row.remove();
  }
  for (let index = 0; index <= after.length; index++) markTurnStart(at + index);
}

function onTimed(lines) {
  for (const row of lines.map((line) => rows.get(line)).filter(Boolean)) {
    row.time.textContent = clock(row.line.start);
    nearScreen.unobserve(row);
    nearScreen.observe(row); // which reports it again
  }
  onChange();
}

// The cursor

function caretNow() {
  const selection = getSelection();
  const row = document.activeElement.closest(".line");
  if (!row || !row.text.contains(selection.anchorNode) || !row.text.contains(selection.focusNode)) {
    return null;
  }
  const offset = (node, within) => {
    const range = new Range();
    range.setStart(row.text, 0);
    range.setEnd(node, within);
    return range.toString().length;
  };
  const anchor = offset(selection.anchorNode, selection.anchorOffset);
  const focus = offset(selection.focusNode, selection.focusOffset);
  return { row, at: Math.min(anchor, focus), stop: Math.max(anchor, focus), isBackward: focus < anchor };
}

function select(row, at, stop = at, isBackward = false) {
  const place = (offset) => {
    const walker = document.createTreeWalker(row.text, NodeFilter.SHOW_TEXT);
    for (let node; (node = walker.nextNode()); offset -= node.length) {
      if (offset <= node.length) return [node, offset];
    }
    return [row.text, row.text.childNodes.length];
  };
  row.text.focus({ preventScroll: true });
  const [anchor, focus] = isBackward ? [stop, at] : [at, stop];
  getSelection().setBaseAndExtent(...place(anchor), ...place(focus));
}

function goTo(row, at, stop = at) {
  select(row, at, stop);
  row.scrollIntoView({ block: "nearest" });
}

// Without the marks around it, so that they stay when it is typed over.
function selectWord(row, word) {
  const letters = /[\p{L}\p{N}](.*[\p{L}\p{N}\p{M}])?\p{M}*/u.exec(word.text);
  const at = word.at + (letters?.index ?? 0);
  select(row, at, at + (letters?.[0] ?? word.text).length);
}

// A busy browser reports a selection late, so whoever needs it calls this too.
function rememberCaret() {
  lastCaret = caretNow() ?? lastCaret;
}

// Where the cursor is, or was last. What was typed becomes a change first.
function caret() {
  commit();
  rememberCaret();
  if (lastCaret?.row.isConnected) return lastCaret;
  return store.lines.length ? { row: rows.get(store.lines[0]), at: 0, stop: 0 } : null;
}

// Changes

function commit() {
  if (!typing) return;
  const { row, caret: before, timer } = typing;
  clearTimeout(timer);
  typing = null;
  const text = row.text.textContent;
  if (text !== row.line.text) {
    store.change([{ before: [row.line], after: [store.derive(row.line, { text })] }], before, true);
  }
  onStatus();
}

function changeEach(lines, changesOf) {
  const edits = lines.map((line) => ({ before: [line], after: [store.derive(line, changesOf(line))] }));
  if (edits.length) store.change(edits, caretNow());
}

function moveLines(lines, speaker) {
  changeEach(lines.filter((line) => line.speaker !== speaker), () => ({ speaker }));
}

function turnOf(line) {
  let first = store.lines.indexOf(line);
  let stop = first;
  while (store.lines[first - 1]?.speaker === line.speaker) first -= 1;
  while (store.lines[stop]?.speaker === line.speaker) stop += 1;
  return store.lines.slice(first, stop);
}

function split(here) {
  const { line } = here.row;
  const texts = [line.text.slice(0, here.at).trim(), line.text.slice(here.at).trim()];
  if (!texts[0]) return;
  const after = texts.map((text) => store.derive(line, { text, words: [] }));
  store.change([{ before: [line], after }], here);
  goTo(rows.get(after[1]), 0);
}

function join(upper, lower) {
  if (!upper || !lower) return;
  const [one, other] = [upper.line.text.trim(), lower.line.text.trim()];
  const unspaced = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
  const space = one && other && !unspaced.test([...other][0]) ? " " : "";
  const { speaker } = (one ? upper : lower).line;
  const words = [...upper.line.words, ...lower.line.words];
  const joined = store.derive(upper.line, { text: one + space + other, speaker, words });
  store.change([{ before: [upper.line, lower.line], after: [joined] }], caretNow());
  goTo(upper, one.length + space.length);
}

function goToDoubtful(step) {
  const here = caret();
  if (!here) return false;
  const first = store.lines.indexOf(here.row.line);
  const isPast = (word) =>
    step < 0 ? word.stop < here.at : word.at >= here.stop && (word.at > here.at || here.at === here.stop);
  for (let at = first; store.lines[at]; at += step) {
    const line = store.lines[at];
    const words = placedWords(line).filter((word) => word.isDoubtful && (at !== first || isPast(word)));
    const word = words.at(step < 0 ? -1 : 0);
    if (!word) continue;
    selectWord(rows.get(line), word);
    rows.get(line).scrollIntoView({ block: "center" });
    player.hear(word.start - 1, word.end + 1);
    return true;
  }
  return false;
}

function wordAt({ row, at }) {
  const words = placedWords(row.line);
  return words.findLast((word) => word.at <= at) ?? words[0];
}

function showReversed(step) {
  if (!step) return;
  const row = rows.get(step.edits.at(-1).after[0]);
  if (step.caret?.row.isConnected) goTo(step.caret.row, step.caret.at, step.caret.stop);
  else if (step.edits.length === 1) goTo(row, 0);
}

const commands = {
  playOrPause: () => player.playOrPause(),
  undo: () => (commit(), showReversed(store.undo())),
  redo: () => (commit(), showReversed(store.redo())),

  playFromCursor() {
    const here = caret();
    if (here) player.play(wordAt(here)?.start ?? here.row.line.start);
  },

  // After the last one, it starts again at the top.
  nextDoubtful() {
    if (goToDoubtful(1) || !countDoubtful()) return;
    select(rows.get(store.lines[0]), 0);
    goToDoubtful(1);
  },

  confirm() {
    const here = caret();
    const word = here && wordAt(here);
    if (word?.isDoubtful) {
      const { line } = here.row;
      const words = line.words.map((each) => (each[1] === word.start ? each.with(3, false) : each));
      // The server counts code points, in text with single spaces.
      const at = [...line.text.slice(0, word.at).replace(/[ \t\r\n]+/g, " ").trimStart()].length;
      changeEach([line], () => ({ words, confirmed: [at] }));
    }
    goToDoubtful(1);
  },

  rename() {
    const at = people.indexOf(caret()?.row.line.speaker);
    const input = document.querySelectorAll("#people input")[Math.max(0, at)];
    input?.focus();
    input?.select();
  },

  chooseSpeaker(row = caret()?.row, isWholeTurn = true) {
    if (!row) return;
    commit();
    const [dialog, form, turn] = [$("#speaker"), $("#speaker form"), turnOf(row.line)];
    const choose = (name) => {
      dialog.close();
      if (name) moveLines(form.whole.checked ? turn : [row.line], name);
    };
    const buttons = people.map((name, at) => {
      const button = element("button", { type: "button", onclick: () => choose(name) });
      button.append(element("kbd", { ariaHidden: "true" }, at + 1), name);
      return tint(button, name);
    });
    $("#quoted").textContent = row.line.text;
    $("#choices").replaceChildren(...buttons);
    form.reset();
    form.whole.checked = isWholeTurn;
    form.whole.parentElement.hidden = turn.length === 1;
    form.whole.nextElementSibling.textContent = `The whole turn, ${turn.length} lines`;
    form.onsubmit = () => choose(plainName(form.other.value));
    form.onkeydown = (event) => {
      if (event.target === form.other || !buttons[event.key - 1]) return;
      event.preventDefault();
      buttons[event.key - 1].click();
    };
    dialog.showModal();
  },

  replace() {
    const [form, here] = [$("#replace form"), caret()];
    form.reset();
    form.old.value = here?.row.line.text.slice(here.at, here.stop) ?? "";
    form.outcome.value = "";
    $("#replace").showModal();
    (form.old.value ? form.new : form.old).focus();
  },
};

$("#replace form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  try {
    await store.untilSent();
    const texts = await ask("replaced", [form.old.value, form.new.value]);
    const lines = store.lines.filter((line) => line.id in texts);
    form.outcome.value = "There is nothing to replace.";
    if (!lines.length) return;
    $("#replace").close();
    changeEach(lines, (line) => ({ text: texts[line.id] }));
    onNotice(`Replaced in ${lines.length} ${lines.length > 1 ? "lines" : "line"}.`, true);
  } catch (error) {
    form.outcome.value = error.message;
  }
});

// Speakers

function plainName(typed) {
  return typed.trim().replace(/\s+/g, " ");
}

function hueOf(name) {
  if (!hues.has(name)) hues.set(name, HUES[new Set(hues.values()).size % HUES.length]);
  return hues.get(name);
}

function tint(target, name) {
  target.style.setProperty("--hue", name ? hueOf(name) : "");
  return target;
}

function rename(input) {
  const [old, name] = [input.speaker, plainName(input.value)];
  input.value = name || old;
  if (!name || name === old) return;
  if (!people.includes(name)) {
    hues.set(name, hueOf(old));
    people[people.indexOf(old)] = input.speaker = name;
  }
  commit();
  moveLines(store.lines.filter((line) => line.speaker === old), name);
}

function showPeople() {
  // Each keeps their number for as long as they have a line.
  const speaking = new Set(store.lines.map((line) => line.speaker).filter(Boolean));
  const newcomers = [...speaking].filter((name) => !people.includes(name));
  const kept = people.map((name) => (speaking.has(name) ? name : newcomers.shift()));
  people = [...kept.filter(Boolean), ...newcomers];
  const list = $("#people ol");
  $("#people").hidden = !people.length;
  while (list.children.length > people.length) list.lastChild.remove();
  while (list.children.length < people.length) {
    const number = list.children.length + 1;
    const input = element("input", { ariaLabel: `Name of speaker ${number}`, dir: "auto" });
    input.addEventListener("change", () => rename(input));
    list.append(element("li", {}, element("kbd", {}, number), input, element("small")));
  }
  const total = [...store.talkTime.values()].reduce((sum, seconds) => sum + seconds, 0);
  people.forEach((name, at) => {
    const [, input, share] = tint(list.children[at], name).children;
    if (input.speaker !== name) input.value = input.speaker = name;
    const seconds = store.talkTime.get(name);
    share.textContent = seconds ? `${clock(seconds)} · ${Math.round((100 * seconds) / total)}%` : "";
  });
}

// The header

function countDoubtful() {
  return store.lines.reduce((sum, line) => sum + line.words.filter((word) => word[3]).length, 0);
}

function drawTimeline() {
  player.drawTimeline(store.lines, people, (name) => (name ? `hsl(${hueOf(name)} 60% 60%)` : "#999"));
}

function onChange() {
  const count = countDoubtful();
  $("#doubtful").textContent = count ? `Next doubtful word (${count})` : "No doubtful words";
  $("#doubtful").disabled = !count;
  showPeople();
  drawTimeline();
  onStatus();
}

function onStatus() {
  const isPending = typing || store.hasUnsent;
  let [kind, text] = ["saved", "Saved"];
  if (store.error) [kind, text] = ["failed", `${isPending ? "Not saved. " : ""}${store.error.message}`];
  else if (isPending || store.isWritingFormats) [kind, text] = ["", "Saving…"];
  if ($("#status").textContent !== text) Object.assign($("#status"), { className: kind, textContent: text });
  $("[data-do=undo]").disabled = !(store.done.length || typing);
  $("[data-do=redo]").disabled = !store.undone.length;
}

const noticed = new Set();
function onNotice(text, isBrief) {
  if (isBrief !== true && noticed.has(text)) return;
  noticed.add(text);
  const notice = element("p", {}, text, element("button", { onclick: () => notice.remove() }, "OK"));
  $("#notices").append(notice);
  if (isBrief === true) setTimeout(() => notice.remove(), 6000);
}

function onConflict(error) {
  if ($("#conflict").open) return;
  commit();
  const label = (line) => `${clock(line.start)} ${line.speaker && `${line.speaker}: `}${line.text}`;
  $("#conflict p").textContent = `${error.message} Nothing was overwritten. Copy what you need from here:`;
  $("#conflict textarea").value = store.unsentLines.map(label).join("\n");
  // The next key of someone who is still typing must not close it.
  $("#conflict").showModal();
  $("#conflict textarea").focus();
}

function follow(seconds, wasSought) {
  const now = seconds + 0.005;
  const line = store.lines.findLast((each) => each.start <= now && each.words.length);
  const row = rows.get(line);
  if (!row) return;
  showWords(row);
  const span = [...row.text.children].findLast((each) => each.word?.start <= now);
  if (!span || span === current) return;
  // Someone who is typing, or has scrolled away, is left there.
  const box = current?.isConnected && current.getBoundingClientRect();
  const isFollowing = (!box || (box.bottom > 0 && box.top < innerHeight)) && Date.now() - lastKeyAt > 4000;
  current?.classList.remove("current");
  (current = span).classList.add("current");
  if (wasSought) span.scrollIntoView({ block: "center" });
  else if (isFollowing && box) span.scrollIntoView({ block: "nearest" });
}

// Events

function startTyping(row) {
  if (typing?.row !== row) commit();
  typing ??= { row, caret: lastCaret };
  clearTimeout(typing.timer);
}

main.addEventListener("beforeinput", (event) => {
  rememberCaret();
  const command = { historyUndo: commands.undo, historyRedo: commands.redo }[event.inputType];
  if (command || /Paragraph|LineBreak|Drop|Drag/.test(event.inputType)) event.preventDefault();
  if (command) command();
});
main.addEventListener("input", (event) => {
  startTyping(event.target.closest(".line"));
  if (!isComposing) typing.timer = setTimeout(commit, COMMIT_AFTER);
  clicked = null;
  player.waitForTypist();
  onStatus();
});
main.addEventListener("compositionstart", (event) => {
  isComposing = true;
  startTyping(event.target.closest(".line"));
});
main.addEventListener("compositionend", () => {
  isComposing = false;
  if (typing) typing.timer = setTimeout(commit, COMMIT_AFTER);
});
main.addEventListener("paste", (event) => {
  event.preventDefault();
  document.execCommand("insertText", false, event.clipboardData.getData("text/plain").replace(/\s+/g, " "));
});
main.addEventListener("focusout", commit);
document.addEventListener("selectionchange", rememberCaret);

// A click selects a word and plays it. A second click puts the cursor inside it.
main.addEventListener("click", (event) => {
  const row = event.target.closest(".line");
  if (!row) return;
  if (event.target === row.who) return commands.chooseSpeaker(row, row.classList.contains("first"));
  if (event.target === row.time) return player.play(row.line.start);
  const here = caretNow();
  if (!event.target.word || !here || here.at !== here.stop || event.target === clicked) return;
  commit();
  const word = event.target.word;
  const placed = placedWords(row.line).find((each) => each.start === word.start && each.text === word.text);
  if (placed && row.shownWords) selectWord(row, placed);
  clicked = event.target;
  player.hear(word.start, word.end + 1.5);
});

for (const button of document.querySelectorAll("[data-do]")) {
  button.addEventListener("mousedown", (event) => event.preventDefault()); // the cursor stays
  button.addEventListener("click", () => commands[button.dataset.do]());
}

// Whether the cursor is on the first or the last screen line of its row.
function isAtEdge(row, isTop) {
  const box = row.text.getBoundingClientRect();
  const spot = getSelection().getRangeAt(0).getClientRects()[0];
  return !spot || (isTop ? spot.top - box.top : box.bottom - spot.bottom) < spot.height * 0.8;
}

// Each handler returns false to leave the key to the browser.
function keyInLine(event, here) {
  const { row, at, stop } = here;
  const [above, below] = [row.previousElementSibling, row.nextElementSibling];
  const length = row.text.textContent.length;
  const [back, forward] = row.text.matches(":dir(rtl)") ? ["ArrowRight", "ArrowLeft"] : ["ArrowLeft", "ArrowRight"];
  if (event.key === "Tab") return goToDoubtful(event.shiftKey ? -1 : 1);
  if (event.key === "Enter") return event.shiftKey ? commands.confirm() : split(caret());
  if (event.shiftKey) return false;
  if (event.key === "Backspace" && stop === 0) return commit(), join(above, row);
  if (event.key === "Delete" && at === length) return commit(), join(row, below);
  if (above && event.key === back && stop === 0) return goTo(above, Infinity);
  if (below && event.key === forward && at === length) return goTo(below, 0);
  if (above && event.key === "ArrowUp" && isAtEdge(row, true)) return goTo(above, at);
  if (below && event.key === "ArrowDown" && isAtEdge(row, false)) return goTo(below, at);
  return false;
}

function keyWithModifier(event) {
  const name = people[event.code.match(/^Digit(\d)$/)?.[1] - 1];
  if (name) {
    const { line } = caret().row;
    return moveLines(event.shiftKey ? turnOf(line) : [line], name);
  }
  const command = {
    Comma: () => player.skip(-3),
    Period: () => player.skip(3),
    Minus: () => player.changeSpeed(-1),
    Equal: () => player.changeSpeed(1),
    KeyS: commands.chooseSpeaker,
    KeyR: commands.rename,
    KeyC: commands.replace,
  }[event.code];
  return command ? command() : false;
}

function keyWithCommand(event) {
  const key = event.key.toLowerCase();
  if (key === "enter") return commands.playFromCursor();
  if (key === "s") return commit();
  if (key === "z") return event.shiftKey ? commands.redo() : commands.undo();
  return key === "y" && !IS_MAC ? commands.redo() : false;
}

function handleKey(event) {
  if (event.target.matches("#people input")) {
    if (event.key === "Escape") event.target.value = event.target.speaker;
    if (event.key !== "Enter" && event.key !== "Escape") return false;
    rename(event.target);
    const here = caret();
    return select(here.row, here.at, here.stop);
  }
  if (event.key === "Escape") return commands.playOrPause();
  if (event.ctrlKey && event.altKey) return false; // AltGr
  if (IS_MAC ? event.ctrlKey : event.altKey) return keyWithModifier(event);
  if (event.metaKey || event.ctrlKey) return keyWithCommand(event);
  const here = caretNow();
  return here && !event.altKey ? keyInLine(event, here) : false;
}

document.addEventListener("keydown", (event) => {
  // Safari reports the key that ends a composition after its end, with this code.
  if (event.isComposing || event.keyCode === 229 || $("dialog[open]")) return;
  if (event.key !== "Escape") lastKeyAt = Date.now();
  if (handleKey(event) !== false) event.preventDefault();
});
addEventListener("beforeunload", (event) => {
  commit();
  if (store.hasUnsent) event.preventDefault();
});
addEventListener("resize", drawTimeline);
$("audio").addEventListener("durationchange", drawTimeline);
$("#conflict").addEventListener("close", () => open(true));

// Opening, and following changes from elsewhere

async function open(discardsUnsent) {
  const transcript = await ask("transcript");
  if (!discardsUnsent && isBusy()) return;
  const here = caretNow() ?? lastCaret;
  const index = Math.max(0, store.lines.indexOf(here?.row.line));
  const scrolled = scrollY;
  clearTimeout(typing?.timer);
  typing = null;
  store.open(transcript);
  document.title = $("h1").textContent = transcript.title;
  main.lang = transcript.language ?? "";
  $("#files").textContent = transcript.files.join(", ");
  $("#skipped").hidden = !transcript.skipped.length || !transcript.hasRecording;
  $("#skipped p").replaceChildren(
    ...transcript.skipped.map(({ start, reason }) =>
      element("button", { title: reason, onclick: () => player.jumpTo(start) }, clock(start)),
    ),
  );
  // Rows are used again, so that the reader keeps their place.
  const old = [...main.children];
  old.slice(store.lines.length).forEach((row) => row.remove());
  nearScreen.disconnect();
  store.lines.forEach((line, at) => {
    nearScreen.observe(show(old[at] ?? main.appendChild(makeRow()), line));
    markTurnStart(at);
  });
  player.open(transcript.hasRecording);
  if (!transcript.hasRecording) onNotice("The recording was not found. Name it with --audio to hear it.");
  if (!store.lines.length) onNotice("This transcript has no text.");
  const row = main.children[Math.min(index, store.lines.length - 1)];
  if (row) select(row, here?.at ?? 0);
  scrollTo(0, scrolled);
  onChange();
}

function isBusy() {
  return typing || store.hasUnsent || $("dialog[open]") || document.activeElement.matches("#people input");
}

async function lookForChanges() {
  if (document.hidden || isBusy() || !(await store.isOutdated())) return;
  await open(false);
  if (!isBusy()) onNotice("The transcript was changed elsewhere. This is the newer one.", true);
}

for (const [keys, meaning] of KEYS) {
  const names = keys.split(" ").flatMap((key) => [element("kbd", {}, key), " "]);
  $("#keys").append(element("dt", {}, ...names), element("dd", {}, meaning));
}
open(true).catch((error) => ($("#status").textContent = error.message));
setInterval(lookForChanges, LOOK_FOR_CHANGES);
addEventListener("focus", lookForChanges);
