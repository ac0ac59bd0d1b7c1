// A job's log, followed as it grows.

import { call } from "./api.js";
import { h } from "./dom.js";

/** @import { LogChunk } from "./types.js" */

const MAX_CHARACTERS = 500_000;
/** So that a job that writes without end cannot hold up the rest of its page. */
const MAX_CALLS = 16;

/** @param {string} path The job's. */
export function logView(path) {
  const text = h("pre", { id: "log", class: "text", tabindex: 0 });
  const cut = h("p", { class: "footnote", hidden: true }, "Older lines are left out.");
  let [cursor, characters, follows] = [0, 0, true];
  const follow = () => follows && text.scrollTo(0, text.scrollHeight);
  text.addEventListener("scroll", () => (follows = text.scrollHeight - text.scrollTop - text.clientHeight < 24));
  // A hidden panel cannot scroll, so it catches up when it appears.
  new ResizeObserver(follow).observe(text);

  /** @param {LogChunk} chunk */
  function append(chunk) {
    if (chunk.skipped) cut.hidden = false;
    if (chunk.text) text.append(chunk.text);
    [cursor, characters] = [chunk.next, characters + chunk.text.length];
    while (characters > MAX_CHARACTERS && text.childNodes.length > 1) {
      characters -= text.firstChild?.textContent?.length ?? 0;
      text.firstChild?.remove();
      cut.hidden = false;
    }
    follow();
  }

  /** Returns whether the whole log has been read. */
  async function refresh() {
    for (let calls = 1; ; calls++) {
      /** @type {LogChunk} */
      const chunk = await call(`${path}/logs?cursor=${cursor}`);
      append(chunk);
      if (!chunk.more || calls === MAX_CALLS) return chunk.complete;
    }
  }

  return { element: h("div", {}, text, cut), refresh };
}
