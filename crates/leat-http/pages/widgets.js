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
 * @param {(row: Row) => string} [group] The heading that a row goes under.
 */
export function table(rows, columns, group = () => "") {
  const titles = columns.map(([title, , classes]) => h("th", { scope: "col", class: classes }, title));
  /** @param {Row} row */
  const cells = (row) => columns.map(([, cell, classes]) => h("td", { class: classes }, cell(row)));
  const bodies = [...new Set(rows.map(group))].map((name) => {
    const heading = name !== "" && h("tr", {}, h("th", { scope: "rowgroup", colspan: columns.length }, name));
    const lines = rows.filter((row) => group(row) === name).map((row) => h("tr", {}, cells(row)));
    return h("tbody", {}, heading, lines);
  });
  return h("div", { class: "scrolls" }, h("table", {}, h("thead", {}, h("tr", {}, titles)), bodies));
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
  return { element: h("section", { class: "card" }, h("div", { role: "tablist" }, buttons), contents) };
}

/** @param {string} name */
export function setTitle(name) {
  document.title = `${name} · leat`;
}
