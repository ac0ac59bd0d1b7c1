// Pieces that several pages use.

import { h } from "./dom.js";

/** @import { Child } from "./dom.js" */

/** @param {string} status */
export const badge = (status) => h("span", { class: "badge", "data-status": status }, status);

/**
 * @param {string} title
 * @param {Child[]} hint
 */
export const empty = (title, ...hint) => h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, ...hint));

/**
 * @template Row
 * @param {Row[]} rows
 * @param {[title: string, cell: (row: Row) => Child, classes?: string][]} columns
 */
export function table(rows, columns) {
  const titles = columns.map(([title, , classes]) => h("th", { scope: "col", class: classes }, title));
  const lines = rows.map((row) => columns.map(([, cell, classes]) => h("td", { class: classes }, cell(row))));
  const body = lines.map((cells) => h("tr", {}, cells));
  return h("div", { class: "scrolls" }, h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, body)));
}

/**
 * Names with their values. Those with no value are left out.
 * @param {Record<string, Child>} values
 */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  const items = given.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return h("dl", { class: "facts" }, items);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} hint
 */
export const field = (label, control, hint = null) =>
  h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));

/**
 * Shows one of several panels, at first the first.
 * @param {[title: Child, panel: HTMLElement][]} panels
 */
export function tabs(panels) {
  const buttons = panels.map(([title]) => h("button", { type: "button", role: "tab" }, title));
  /** @param {HTMLElement | undefined} chosen */
  function select(chosen) {
    panels.forEach(([, panel], index) => {
      panel.hidden = panel !== chosen;
      buttons[index]?.setAttribute("aria-selected", String(panel === chosen));
    });
  }
  buttons.forEach((button, index) => button.addEventListener("click", () => select(panels[index]?.[1])));
  for (const [, panel] of panels) panel.role = "tabpanel";
  select(panels[0]?.[1]);
  const contents = panels.map(([, panel]) => panel);
  return { element: h("section", { class: "card" }, h("div", { role: "tablist" }, buttons), contents), select };
}

/** @param {string} name */
export function setTitle(name) {
  document.title = `${name} · leat`;
}
