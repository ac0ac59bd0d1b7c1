// A box for a script, with line numbers, that can show an error at its line.

import { h, update } from "./dom.js";

/** @param {string} placeholder */
export function editor(placeholder) {
  const attributes = { name: "sql", "aria-label": "Script", spellcheck: "false", autocapitalize: "off", placeholder };
  const input = h("textarea", attributes);
  // An invisible copy of the text lies under the box. It wraps alike, and so places the numbers and the mark.
  const lines = h("div", { class: "lines", "aria-hidden": "true" });
  const problem = h("p", { class: "problem", role: "alert" });

  /** @param {number} [faulty] */
  function draw(faulty) {
    const texts = input.value.split("\n");
    const copies = texts.map((text, index) => h("div", { class: index + 1 === faulty && "faulty" }, text));
    update(lines, copies);
    input.ariaInvalid = String(faulty !== undefined);
    return texts;
  }

  /**
   * @param {string} message
   * @param {number} line From 1.
   * @param {number} column In characters, from 1.
   */
  function showError(message, line, column) {
    const texts = draw(line);
    const above = texts.slice(0, line - 1).reduce((length, text) => length + text.length + 1, 0);
    const at = above + [...(texts[line - 1] ?? "")].slice(0, column - 1).join("").length;
    update(problem, h("strong", {}, `Line ${line}, column ${column}: `), message);
    input.setSelectionRange(at, at + (/^[\w.]*/.exec(input.value.slice(at))?.[0].length ?? 0));
    input.focus({ preventScroll: true });
    lines.querySelector(".faulty")?.scrollIntoView({ block: "center" });
  }

  /** @param {string} text */
  function setText(text) {
    if (input.value !== text) input.value = text;
    update(problem);
    draw();
  }

  input.addEventListener("input", () => setText(input.value));
  const sheet = h("div", { class: "scrolls" }, h("div", { class: "sheet" }, lines, input));
  return { element: h("div", { class: "editor" }, sheet, problem), input, setText, showError };
}
