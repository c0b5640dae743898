// The verdict in the top bar, and its reasons.

import { $, ask, coded, count, el, fill, latest } from "./parts.js";

const MARKS = { pass: "✓", fail: "✕", inconclusive: "?", warn: "!", waived: "‖" };
const WORDS = { pass: "Passes", fail: "Fails", inconclusive: "Inconclusive" };
const newest = latest();
const mark = (status) => el("span.mark", { "data-status": status, role: "img", "aria-label": status }, MARKS[status]);

/** It is slow on a large run, so it waits until the prompt is `loaded`. */
export async function refresh(loaded) {
  const pill = $("verdict");
  pill.setAttribute("aria-busy", true);
  const found = await newest(Promise.allSettled([loaded]).then(() => ask("verdict"))).catch((error) => {
    // An older verdict must not stand in for the one that could not be worked out.
    fill(pill, "No verdict").dataset.status = "none";
    pill.setAttribute("aria-busy", false);
    fill($("reasons").firstElementChild, el("p", {}, coded(error.message)));
    throw error;
  });
  if (!found) return;
  const main = found.figures.find((line) => line.status === "fail") ?? found.figures[0];
  const several = found.figures.some((line) => line.suite !== main.suite);
  const title = main && (several && !main.title.startsWith(main.suite) ? `${main.suite}: ${main.title}` : main.title);
  const corrected = found.corrected && `${count(found.corrected)} corrected`;
  fill(pill, found.verdict && mark(found.verdict), el("b", {}, WORDS[found.verdict] ?? "No verdict"),
    main && !found.doubt && el("span.figure", {}, `${title} ${main.baseline === "-" ? "" : `${main.baseline} → `}${main.now}`),
    corrected && el("span.figure", {}, corrected));
  pill.dataset.status = found.verdict ?? "none";
  pill.setAttribute("aria-busy", false);
  fill($("reasons").firstElementChild, reasons(found));
}

function reasons(found) {
  const depends = found.corrected && found.without && found.without !== found.verdict;
  return [
    el("h2", {}, found.opening, found.reason && `: ${found.reason}`),
    found.doubt && el("p.remark", {}, found.doubt),
    depends && el("p.remark", {}, `This depends on your corrections. On the judge's own labels it is: ${found.without}.`),
    el("ul.checks", {}, found.checks.map((check) => el("li", {}, mark(check.status), el("span", {}, coded(check.message))))),
    [...new Set(found.figures.map((line) => line.suite))].map((suite) => table(suite, found.figures)),
  ].flat();
}

function table(suite, figures) {
  const lines = figures.filter((line) => line.suite === suite);
  const columns = lines.some((line) => line.baseline !== "-") ? ["baseline", "now", "change"] : ["now"];
  const row = (line) => el("tr", {}, el("th", { scope: "row" }, line.title),
    columns.map((name) => el("td", {}, line[name])), el("td", {}, line.status && mark(line.status)));
  return el("table", {},
    el("thead", {}, el("tr", {}, [suite, ...columns, ""].map((name) => el("th", { scope: "col" }, name)))),
    el("tbody", {}, lines.map(row)));
}
