// The bar on which a label is confirmed or corrected. `calibrate` trusts what it saves, so no slip may save anything.

import { $, ask, coded, el, fill, kbd } from "./parts.js";

const AGREED = "Read the reply, and agreed with the judge.";
let about, on, prompt, chosen, early, saving;

/** `hooks` has `read()`, which shows the reply and says whether it was shown already, and `refresh()`. */
export function start(run, hooks) {
  [about, on] = [run, hooks];
  $("reason").maxLength = about.longest_reason;
  for (const [id, act] of Object.entries({ confirm, undo, cancel })) $(id).onclick = act;
  $("rule").addEventListener("click", (event) => {
    if (!event.target.closest("button")) return;
    // The second click of a double click means nothing new, whichever button is under it by then.
    if (event.detail > 1) {
      event.preventDefault();
      event.stopPropagation();
    }
    // Left on a button, the focus would let Space or a held Enter press it again.
    ($("why").hidden ? $("reading") : $("reason")).focus();
  }, { capture: true });
  $("why").onsubmit = (event) => {
    event.preventDefault();
    save({ label: chosen, leakage: $("leakage").hidden ? null : Number(leakage().value), reason: $("reason").value });
  };
  $("reason").onkeydown = (event) => {
    const by = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (event.key === "Enter" && event.repeat) event.preventDefault();
    if (!by || $("leakage").hidden) return;
    event.preventDefault();
    leakage().value = Math.min(2, Math.max(0, Number(leakage().value) + by));
  };
}

const leakage = () => $("why").elements.leakage;
const labels = () => about.suites[prompt.suite].labels;
const mayConfirm = () => prompt && !prompt.closed && prompt.judged.label && !prompt.ruling && !chosen;

/** While the next prompt loads there is none, so that no key can rule on the wrong one. */
export function suspend() {
  prompt = chosen = early = null;
  $("why").hidden = true;
  hint("");
}

export function show(shown) {
  prompt = shown;
  $("rule").hidden = !prompt;
  if (prompt) draw();
  // A label was chosen while it loaded. Unless the form opens, the reason would be taken for shortcuts.
  if (prompt && early !== null) choose(early);
}

function draw() {
  const current = chosen ?? prompt.ruling?.label;
  fill($("labels"), labels().map((label, i) => el("button.choice",
    { type: "button", "data-label": label, "aria-pressed": label === current, onclick: () => choose(i) }, kbd(`${i + 1}`), label)));
  fill($("confirm"), `Confirm ${prompt.judged.outcome}`, kbd("C")).disabled = !mayConfirm();
  $("undo").disabled = !prompt.ruling || Boolean(chosen);
  $("choices").hidden = Boolean(prompt.closed);
  $("why").hidden = !chosen;
  if (prompt.closed) hint(prompt.closed);
}

function hint(text, wrong = false) {
  fill($("hint"), coded(text)).classList.toggle("wrong", wrong);
}

export function confirm() {
  if (!mayConfirm()) return;
  if (on.read()) save({ label: prompt.judged.label, leakage: prompt.judged.leakage, reason: AGREED });
  else hint("Read the reply first, then confirm.");
}

export function choose(index) {
  early = prompt && !saving ? null : index;
  if (early !== null || prompt.closed) return;
  if (!chosen) {
    $("why").reset();
    leakage().value = prompt.ruling?.leakage ?? prompt.judged.leakage ?? "";
  }
  chosen = labels()[index];
  $("leakage").hidden = !about.suites[prompt.suite].leakage;
  for (const radio of leakage()) radio.disabled = $("leakage").hidden;
  draw();
  hint(`Your reason goes into \`${about.file}\`, which is committed. Do not quote the prompt or the reply.`);
  on.read();
  $("reason").placeholder = `Why is it ${chosen}? In your own words`;
  $("reason").focus();
}

export function cancel() {
  if (!chosen) return;
  chosen = null;
  hint("");
  draw();
  $("reading").focus();
}

export function undo() {
  if (prompt?.ruling && !chosen) save({ label: null });
}

async function save(ruled) {
  if (saving || !prompt) return;
  const { number, ruling: replaces } = prompt;
  saving = true;
  const failure = await ask("ruling", { number, replaces, ...ruled }).then(() => null, (error) => error);
  if (failure) {
    hint(`Not saved. ${failure.message}`, true);
  } else if (prompt?.number === number) {
    cancel();
    hint(`${ruled.label ? "Saved in" : "Removed from"} \`${about.file}\`.`);
  }
  await on.refresh().finally(() => { saving = false; });
  if (prompt && early !== null) choose(early);
}
