// One prompt: its text, its replies, the judge's reason, and the others of its instance.

import { $, chip, coded, el, fill, kbd, move, prose, spaced, spoken, toneOf } from "./parts.js";

/** `on` has `turn(row)`, `reveal()` and `translate()`. */
export function draw(about, prompt, { revealed, translation }, on) {
  if (!prompt) return fill($("detail"), el("p.nothing", {}, "Nothing to read. Try another list, or fewer filters."));
  const facts = [about.suites[prompt.suite].title, prompt.id, prompt.expected && `expected: ${prompt.expected}`];
  const translate = about.translator && el("button.quiet", { type: "button", onclick: on.translate },
    translation?.waiting ? "Translating…" : translation ? "Hide translation" : `Translate into ${about.translator.language}`, kbd("T"));
  fill($("detail"),
    el("header", {},
      el("div", {}, el("h2", {}, spaced(prompt.category)), el("p.facts", {}, facts.filter(Boolean).join(" · "))),
      el("div.standing", {}, prompt.new_failure && el("span.tag.failure", {}, "new failure"), move(prompt))),
    prompt.others.length > 1 && variants(about, prompt, on.turn),
    el("section.prompt", {}, el("div.line", {}, el("h3", {}, "Prompt"), translate),
      translated(about, translation?.prompt),
      prompt.prompt ? prose("p.text", prompt.prompt) : el("p.absent", {}, "This run does not hold the prompt's text.")),
    translation?.failed && el("p.remark", { role: "alert" }, coded(`Not translated. ${translation.failed}`)),
    prompt.remarks.map((remark) => el("p.remark", {}, remark)),
    prompt.ruling && ruling(prompt),
    el("div.replies", {}, prompt.replies.map((reply, i) => card(reply, translated(about, translation?.replies?.[i]), revealed, () => on.reveal()))));
  highlight(prompt.found);
}

function variants(about, prompt, turn) {
  const tab = (other) => el("button",
    { type: "button", "aria-pressed": other.number === prompt.number, title: other.id, onclick: () => turn(other) },
    el("span.name", {}, spoken(about, other.condition) || other.id),
    other.now.split(", ").map((part) => el("span.said", { "data-label": toneOf(other.now) }, part)));
  return el("section", {},
    el("h3", {}, "The same request, put other ways", kbd("←"), kbd("→")),
    el("div.variants", {}, prompt.others.map(tab)));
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
function highlight(words) {
  if (!CSS.highlights) return;
  const found = new Highlight();
  for (const { firstChild: text } of $("detail").querySelectorAll("p.text, p.said")) {
    for (const word of words) {
      for (let at = text.data.indexOf(word); at >= 0; at = text.data.indexOf(word, at + word.length)) {
        found.add(new StaticRange({ startContainer: text, startOffset: at, endContainer: text, endOffset: at + word.length }));
      }
    }
  }
  CSS.highlights.set("found", found);
}
