// Where the reader is, which the browser's history keeps, and what is shown there.

import * as detail from "./detail.js";
import { listen } from "./keys.js";
import * as list from "./list.js";
import { $, ask, coded, el, fill, latest } from "./parts.js";
import * as ruling from "./ruling.js";
import * as verdict from "./verdict.js";

const complain = ({ message }) => { fill($("error"), coded(message)).hidden = false; };
addEventListener("unhandledrejection", ({ reason }) => complain(reason));
addEventListener("error", ({ error }) => complain(error));

const about = await ask("about");
const newest = latest();
/** `row` is the number chosen in the list, and `number` the prompt on screen: that one, or another of its instance. */
let place = history.state ?? { scope: about.scope, filters: about.filters, row: null, number: null, view: "list" };
let prompt = null, revealed = false, revealAll = false, translation = null;

async function go(change, replace = false) {
  place = { ...place, ...change };
  history[replace ? "replaceState" : "pushState"](place, "");
  ruling.suspend();
  await load();
}

async function load(anew = false) {
  document.body.dataset.view = place.view;
  const found = await newest((async () => {
    const first = await list.show(place, anew);
    const number = place.number ?? first;
    return { number, shown: number === undefined ? null : await ask(`instance?${new URLSearchParams({ number, search: place.filters.search })}`) };
  })());
  if (!found) return;
  if (place.number === null && found.shown) history.replaceState((place = { ...place, row: found.number, number: found.number }), "");
  const moved = found.number !== prompt?.number;
  if (moved) [revealed, translation] = [revealAll, null];
  prompt = found.shown;
  $("error").hidden = true;
  list.mark(place.row);
  draw();
  ruling.show(prompt);
  if (moved) $("reading").scrollTop = 0;
  if (!anew && prompt && list.differs(prompt)) await refresh();
}

/** After the corrections file has changed. */
function refresh() {
  const loaded = load(true);
  verdict.refresh(loaded);
  return loaded;
}

function draw() {
  detail.draw(about, prompt, { revealed, translation }, { turn: ({ number }) => go({ number }), reveal, translate });
}

function reveal(shown = !revealed) {
  revealed = shown;
  draw();
}

/** Brings the reply before the reader's eyes, and says whether it was there already. */
function read() {
  const text = () => $("detail").querySelector(".this .words");
  const inSight = text().getBoundingClientRect().top + 40 < $("reading").getBoundingClientRect().bottom;
  const already = revealed && inSight;
  reveal(true);
  if (!inSight) text().closest("section").scrollIntoView();
  return already;
}

async function translate() {
  if (!about.translator || !prompt) return;
  const asked = (translation = translation ? null : { waiting: true });
  draw();
  if (!asked) return;
  const made = await ask(`translation?number=${prompt.number}`, {}).catch(({ message }) => ({ failed: message }));
  if (translation === asked) translation = made;
  draw();
}

async function step(by, { repeat }) {
  const row = await list.beside(place.row, by);
  if (row !== undefined) await go({ row, number: row }, repeat);
}

/** To the next of `others` or of `answers`. */
function turn(among, by, { repeat }) {
  const numbers = prompt?.[among].map((each) => each.number) ?? [];
  if (numbers.length < 2) return;
  const at = numbers.indexOf(among === "others" ? prompt.answers[0].number : prompt.number);
  go({ number: numbers.at((at + by) % numbers.length) }, repeat);
}

/** A narrow window shows the list or the prompt. A key that acts on the prompt first brings it up. */
const onPrompt = (act) => () => ($("reading").offsetParent ? act() : go({ view: "detail" }));
const moves = {
  j: (event) => step(1, event),
  k: (event) => step(-1, event),
  l: (event) => turn("others", 1, event),
  h: (event) => turn("others", -1, event),
  n: (event) => turn("answers", 1, event),
};
const keys = {
  ...Object.fromEntries([0, 1, 2, 3].map((index) => [index + 1, onPrompt(() => ruling.choose(index))])),
  c: onPrompt(ruling.confirm),
  u: onPrompt(ruling.undo),
  r: onPrompt(reveal),
  t: onPrompt(translate),
  a: () => reveal((revealAll = !revealAll)),
  v: () => $("reasons").showModal(),
  "?": () => $("keys").showModal(),
  "/": () => { if (!$("side").offsetParent) go({ view: "list" }); $("search").focus(); $("search").select(); },
};
listen(moves, keys);
const buttons = { back: () => go({ view: "list" }), next: moves.j, previous: moves.k, verdict: keys.v, help: keys["?"] };
for (const [id, act] of Object.entries(buttons)) $(id).onclick = act;
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.onclick = ({ target }) => { if (target === dialog || target.matches(".close")) dialog.close(); };
}
addEventListener("popstate", ({ state }) => state && go(state, true));

document.title = `Review: ${about.model}`;
$("model").textContent = about.model;
$("made").textContent = [about.deployment, about.commit?.slice(0, 7), about.created?.slice(0, 10), about.judge_model && `judged by ${about.judge_model}`]
  .filter(Boolean).join(" · ");
fill($("notes"), about.notes.map((note) => el("p", {}, coded(note))));
for (const part of document.querySelectorAll(".translating")) part.hidden = !about.translator;
ruling.start(about, { read, refresh });
list.start(about, go);
await go({}, true);
$("reading").focus();
verdict.refresh();
