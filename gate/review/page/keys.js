// Which keys are shortcuts, and which are text.

import { $ } from "./parts.js";
import * as ruling from "./ruling.js";

const ARROWS = { ArrowDown: "j", ArrowUp: "k", ArrowRight: "l", ArrowLeft: "h" };

/** On a Bengali, Arabic or Thai keyboard, a key counts by its place. */
function keyOf({ key, code }) {
  if (/^[^ -~]/.test(key)) return code.replace(/^(Key|Digit)/, "").toLowerCase();
  return key.length === 1 ? key.toLowerCase() : ARROWS[key] ?? key;
}

/** `moves` repeat while their key is held, and `keys` do not. */
export function listen(moves, keys) {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || document.querySelector("dialog[open]")) return;
    const key = keyOf(event), searching = event.target === $("search");
    if (key === "Escape" || (searching && ["Enter", "ArrowDown"].includes(event.key))) {
      ruling.cancel();
      $("reading").focus();
    } else if (searching) {
      return;
    } else if (!$("why").hidden) {
      // While a reason is asked for, what is typed is the reason, wherever the last click was.
      if (/^\S$/u.test(event.key)) $("reason").focus();
      return;
    } else if (Object.hasOwn(moves, key) || Object.hasOwn(keys, key)) {
      if (event.target.matches("select")) $("reading").focus();
      (moves[key] ?? (event.repeat ? null : keys[key]))?.(event);
    } else {
      return;
    }
    event.preventDefault();
  });
}
