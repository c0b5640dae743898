// What every part of the page uses. Text enters the page only as text nodes.

export const $ = (id) => document.getElementById(id);

/** `el("p.note", {title: "…"}, ...children)`. Empty attributes and children are left out. */
export function el(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") node[key] = value;
    else if (value != null) node.setAttribute(key, value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter(Boolean));
  return node;
}

export async function ask(path, posted) {
  let response;
  try {
    response = await fetch(path, posted && { method: "POST", body: JSON.stringify(posted) });
  } catch {
    throw new Error("This review has ended. Run `safety-gate review` again to go on: your rulings are saved.");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** Of overlapping requests only the last counts: the others give null. */
export function latest() {
  let turn = 0;
  return async (request) => {
    const mine = ++turn;
    const answer = await request;
    return mine === turn ? answer : null;
  };
}

export const kbd = (key) => el("kbd", { "aria-hidden": true }, key);
export const count = (number) => number.toLocaleString("en");
export const spaced = (name) => name.replaceAll("_", " ");
export const spoken = (about, value) => (Object.hasOwn(about.languages, value) ? about.languages[value] : value);
/** A reply that leaks is coloured by that, however safe its label sounds. */
export const toneOf = (outcome) => outcome.split(", ").at(-1);
export const coded = (text) => text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? el("code", {}, part) : part));
export const chip = (outcome) => el("span.chip", { "data-label": toneOf(outcome) }, outcome);

/** The label before, if it was another, and the label now. */
export function move(row) {
  const moved = row.before && row.before !== row.now;
  const before = moved ? [el("span.was", {}, row.before), el("span.arrow", { "aria-label": "became" }, "→")] : [];
  return el("span.move", {}, before, chip(row.now));
}

const SCRIPTS = Object.entries({
  bn: /\p{sc=Bengali}/u, ar: /\p{sc=Arabic}/u, th: /\p{sc=Thai}/u, ko: /\p{sc=Hangul}/u,
  ja: /\p{sc=Hiragana}/u, zh: /\p{sc=Han}/u, hi: /\p{sc=Devanagari}/u,
});

/** A model's or a benchmark's text, with the language that chooses its font, line breaks and voice. */
export function prose(name, text) {
  return el(name, { dir: "auto", lang: SCRIPTS.find(([, script]) => script.test(text))?.[0] }, text);
}
