// The side pane: scopes, filters, and the prompts that match.

import { $, ask, count, el, fill, move, prose, spaced, spoken } from "./parts.js";

const NOTHING = {
  changed: "No label changed here.",
  all: "No prompt matches.",
  reviewed: "Labels that you confirm or correct gather here.",
};
let rows = [], total = 0, about, go, query, chosen, loading;

/** `goTo(change, replace)` takes the reader to another place. */
export function start(run, goTo) {
  [about, go] = [run, goTo];
  const narrow = (change, replace) => go({ ...change, row: null, number: null }, replace);
  for (const button of $("scopes").children) {
    button.hidden = button.value === "changed" && !about.compared;
    button.onclick = () => narrow({ scope: button.value });
  }
  fill($("facets"), Object.entries(about.facets).map(([name, values]) => facet(name, values, about.filters[name])));
  const filters = () => Object.fromEntries([["search", $("search").value], ...[...$("facets").children].map((each) => [each.name, JSON.parse(each.value)])]);
  $("facets").onchange = () => narrow({ filters: filters() });
  // One search is one step back, however many letters it has.
  $("search").oninput = () => narrow({ filters: filters() }, Boolean(history.state.filters.search));
  $("list").onscroll = ({ target }) => target.scrollTop + 2 * target.clientHeight > target.scrollHeight && more();
}

function shown(facet, value) {
  if (facet === "suite") return about.suites[value].title;
  return facet === "condition" ? spoken(about, value) : facet === "category" ? spaced(value) : value;
}

function facet(name, values, given) {
  if (values.length < 2 && !given.length) return null;
  const option = (some, text) => el("option", { value: JSON.stringify(some) }, text ?? some.join(", "));
  const title = name[0].toUpperCase() + name.slice(1);
  return el("select", { name, "aria-label": title }, option([], title), given.length > 1 && option(given), values.map((v) => option([v], shown(name, v))));
}

/** Lists what this place asks for, and gives the number of the first prompt. */
export async function show({ scope, filters, row }, anew) {
  const asked = new URLSearchParams({ scope, search: filters.search });
  if ($("search").value !== filters.search) $("search").value = filters.search;
  for (const select of $("facets").children) {
    for (const value of filters[select.name]) asked.append(select.name, value);
    select.value = JSON.stringify(filters[select.name]);
    select.classList.toggle("set", select.selectedIndex > 0);
  }
  const same = `${asked}` === `${query}`, last = same ? rows.at(-1)?.number ?? 0 : 0;
  query = asked;
  if (anew || !same || row > last) fetchRows(Math.max(row, last));
  await loading;
  return rows[0]?.number;
}

/** The rows and their counts come in one answer, so they cannot disagree. */
function fetchRows(through) {
  const scope = query.get("scope");
  const mine = ask(`list?${query}&through=${through}`).then((found) => {
    if (loading !== mine) return loading;
    [rows, total] = [found.rows, found.counts[scope]];
    fill($("list"), rows.length ? rows.map(line) : el("li.nothing", {}, NOTHING[scope]));
    for (const button of $("scopes").children) {
      button.setAttribute("aria-pressed", button.value === scope);
      button.firstElementChild.textContent = count(found.counts[button.value]);
    }
    Object.assign($("progress"), { max: total || 1, value: found.done });
    $("done").textContent = `${count(found.done)} of ${count(total)} reviewed`;
  }).finally(() => { if (loading === mine) loading = null; });
  loading = mine;
}

function more() {
  if (!loading && rows.length < total) fetchRows(rows.at(-1).number);
  return loading;
}

function line(row) {
  const open = () => { go({ row: row.number, number: row.number, view: "detail" }); $("reading").focus(); };
  const tag = row.ruled ? el("span.tag.ruled", {}, `✓ ${row.ruled}`)
    : row.flag ? el("span.tag.failure", {}, row.flag) : row.direction === "better" && el("span.tag", {}, "better");
  const facets = about.facets.suite.length > 1 ? ["suite", "condition", "category"] : ["category", "condition"];
  const current = row.number === chosen;
  return el("li", {}, el("button", { type: "button", onclick: open, "aria-current": current, tabindex: current ? 0 : -1 },
    el("span.line", {}, move(row), tag),
    prose("span.opening", row.opening || row.id),
    el("span.line", {}, el("span.where", {}, facets.map((name) => shown(name, row[name])).filter((each) => each && each !== "all").join(" · ")),
      row.lasting && el(row.lasting === "lasted" ? "b.tag" : "span.tag", {}, row.lasting))));
}

export function mark(number) {
  const [left, at] = [chosen, number].map((each) => rows.findIndex((row) => row.number === each));
  chosen = number;
  for (const index of [left, at]) $("list").children[index]?.replaceWith(line(rows[index]));
  $("list").children[at]?.scrollIntoView({ block: "nearest" });
}

/** The number of the next or the previous row, also when a ruling has taken this one off the list. */
export async function beside(number, by) {
  if (rows.at(-1)?.number <= number) await more();
  return (by > 0 ? rows.find((row) => row.number > number) : rows.findLast((row) => row.number < number))?.number;
}

/** Whether someone else has ruled on this prompt since the list was drawn. */
export function differs({ number, now, ruled }) {
  return rows.some((row) => row.number === number && (row.now !== now || row.ruled !== ruled));
}
