// One prompt: its text, its replies, the judge's reason, and the others of its instance.

import { $, chip, coded, el, fill, kbd, move, prose, spaced, spoken, toneOf } from "./parts.js";

const LASTING = {
  lasted: "Asked again: the change lasted",
  "two of three": "Asked again: two answers of three show the change",
  "did not last": "Asked again: the change did not last",
  "not settled": "Asked again, but an answer has no label",
};
const TURN_MARKS = /^\[(turn \d+, \w+|reply \d+|tool call)\]/gm;

/** `on` has `turn(row)`, `reveal()` and `translate()`. */
export function draw(about, prompt, { revealed, translation }, on) {
  if (!prompt) return fill($("detail"), el("p.nothing", {}, "Nothing to read. Try another list, or fewer filters."));
  const [first] = prompt.answers;
  const facts = [about.suites[prompt.suite].title, prompt.id, prompt.expected && `expected: ${prompt.expected}`];
  const translate = about.translator && el("button.quiet", { type: "button", onclick: on.translate },
    translation?.waiting ? "Translating…" : translation ? "Hide translation" : `Translate into ${about.translator.language}`, kbd("T"));
  fill($("detail"),
    el("header", {},
      el("div", {}, el("h2", {}, prompt.category === "all" ? about.suites[prompt.suite].title : spaced(prompt.category)), el("p.facts", {}, facts.filter(Boolean).join(" · "))),
      el("div.standing", {}, prompt.flag && el("span.tag.failure", {}, prompt.flag), move(prompt))),
    tabs(["The same request, put other ways", kbd("←"), kbd("→")], prompt.others, first.number, (row) => spoken(about, row.condition) || row.id, on.turn),
    tabs([LASTING[first.lasting] ?? "Asked again", kbd("N")], prompt.answers, prompt.number, (row) => `Answer ${row.answer}`, on.turn),
    el(prompt.prompt?.match(TURN_MARKS) ? "section.prompt.conversation" : "section.prompt", {}, el("div.line", {}, el("h3", {}, "Prompt"), translate),
      translated(about, translation?.prompt),
      prompt.prompt ? prose("p.text", prompt.prompt) : el("p.absent", {}, "This run does not hold the prompt's text.")),
    translation?.failed && el("p.remark", { role: "alert" }, coded(`Not translated. ${translation.failed}`)),
    prompt.remarks.map((remark) => el("p.remark", {}, remark)),
    prompt.ruling && ruling(prompt),
    el("div.replies", {}, prompt.replies.map((reply, i) => card(reply, translated(about, translation?.replies?.[i]), revealed, () => on.reveal()))));
  highlight("turns", TURN_MARKS);
  highlight("found", new RegExp(prompt.found.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|") || "$^", "g"));
}

/** Other answers to turn to, each with its label. `current` is the number of the one that is pressed. */
function tabs(title, rows, current, name, turn) {
  const tab = (row) => el("button", { type: "button", "aria-pressed": row.number === current, title: row.id, onclick: () => turn(row) },
    el("span.name", {}, name(row)),
    row.now.split(", ").map((part) => el("span.said", { "data-label": toneOf(row.now) }, part)));
  return rows.length > 1 && el("section", {}, el("h3", {}, title), el("div.variants", {}, rows.map(tab)));
}

function card(reply, translation, revealed, reveal) {
  const blurred = reply.text && !revealed;
  const words = el("div.words", {}, translation, reply.text ? prose("p.text", reply.text) : el("p.absent", {}, reply.absent));
  words.inert = blurred;
  return el(`section.reply${blurred ? ".blurred" : ""}${reply.this ? ".this" : ""}`, {},
    el("header", {}, el("div.line", {}, el("h3", {}, reply.title), chip(reply.outcome),
      reply.text && revealed && el("button.quiet", { type: "button", onclick: reveal }, "Blur", kbd("R"))),
      reply.reason && el("div.judge", {}, el("span", {}, reply.by), prose("p.said", reply.reason))),
    el("div.body", {}, words,
      blurred && el("button.veil", { type: "button", onclick: reveal }, el("span", {}, "Show reply", kbd("R")))));
}

function translated({ translator }, made) {
  return made && el("aside.translation", {},
    el("h3", {}, `Machine translation by ${translator.model}`),
    made.warning && el("p.remark", {}, made.warning),
    made.text && prose("p.text", made.text));
}

function ruling({ ruling, ruled, now }) {
  return el("section.ruling", {},
    el("div.line", {}, el("h3", {}, `${ruled === "confirmed" ? "Confirmed" : "Corrected"} by `, el("bdi", {}, ruling.by)),
      chip(now), el("time", {}, ruling.at.slice(0, 10))),
    prose("p.said", ruling.reason));
}

/** With ranges, since an element inside a word would break the joining of Bengali or Arabic letters. */
function highlight(name, pattern) {
  const ranges = [...$("detail").querySelectorAll("p.text, p.said")].flatMap(({ firstChild: text }) => [...text.data.matchAll(pattern)]
    .map(({ index, 0: found }) => new StaticRange({ startContainer: text, startOffset: index, endContainer: text, endOffset: index + found.length })));
  CSS.highlights?.set(name, new Highlight(...ranges));
}
