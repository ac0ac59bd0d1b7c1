// What a job's report shows, on a server and on a worker alike.

import { h, update } from "./dom.js";
import { bytes, count, counted } from "./format.js";
import { graph } from "./graph.js";
import { plots } from "./plots.js";
import { tasksPanel, workerLegend } from "./tasks.js";
import { empty } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Progress, Reject, Report, Totals } from "./types.js" */

/** @param {Record<string, number>} tables */
const sum = (tables) => Object.values(tables).reduce((total, rows) => total + rows, 0);

/** @param {Totals} rows */
const rejected = (rows) => rows.undecodable + rows.uncomputable + rows.late;

/**
 * @param {Report | null} report
 * @returns {Record<string, Child>}
 */
export function runFacts(report) {
  if (!report) return {};
  const run = report.status?.run;
  return {
    Run: run && h("code", { title: run.key }, run.id),
    Commits: run && count(run.commits),
    "Rows read": count(sum(report.rows.read)),
    "Rows written": count(sum(report.rows.written)),
  };
}

/** @param {HTMLElement} [lock] Stands in for the rejects while the report has none to give. */
export function liveView(lock = h("div")) {
  const [progress, figures, stages] = [h("div", { class: "stack" }), plots(), h("section", { class: "card" })];
  const [tasks, rejects, tally] = [h("div", { id: "tasks" }), h("div", { id: "rejects" }), h("span")];
  const element = h("div", { class: "stack", hidden: true }, progress, figures.element, stages);

  /**
   * @param {Report | null} report
   * @param {boolean} hasEnded
   */
  function show(report, hasEnded) {
    element.hidden = !report;
    lock.hidden = report?.rejects !== null;
    if (!report) {
      const why = hasEnded ? "This job gave no figures." : "This job has given no figures yet.";
      for (const panel of [tasks, rejects]) update(panel, empty("Nothing to show", why));
      return;
    }
    update(progress, !hasEnded && progressBar(report));
    // A job that was over at once has nothing to plot.
    figures.element.hidden = hasEnded && report.history.length < 3;
    figures.show(report);
    stages.hidden = report.stages.length === 0;
    update(stages, h("header", {}, h("h2", {}, "Graph"), !hasEnded && workerLegend(report)), graph(report));
    update(tasks, tasksPanel(report));
    update(tally, rejected(report.rows) > 0 && h("span", { class: "tally" }, count(rejected(report.rows))));
    update(rejects, report.rejects && rejectsPanel(report.rejects, report.rows));
  }

  /** @type {[Child, HTMLElement][]} */
  const panels = [
    ["Tasks", tasks],
    [["Rejects", tally], h("div", {}, lock, rejects)],
  ];
  return { element, panels, show };
}

/** @param {Report} report */
function progressBar({ restore, input, bounded }) {
  if (restore) return bar("restore", "Restoring state", restore, `${bytes(restore.done)} of ${bytes(restore.size)}`);
  return bounded && input && input.size > 0 && bar("input", "Reading the input", input);
}

/**
 * @param {string} id
 * @param {string} title
 * @param {Progress} progress
 */
function bar(id, title, { done, size }, amount = `${Math.floor((100 * done) / size)}%`) {
  const meter = h("progress", { value: size > 0 && done, max: size > 0 && size, "aria-label": title });
  return h("div", { id, class: "card progress" }, h("strong", {}, title), meter, h("span", {}, amount));
}

/**
 * @param {Reject[]} rejects Oldest first.
 * @param {Totals} rows
 */
function rejectsPanel(rejects, rows) {
  if (rejected(rows) === 0) return empty("No rejects", "Rows that cannot be used appear here, with their reasons.");
  const items = rejects.toReversed().map(({ kind, place, reason, record }) => {
    const heading = h("div", { class: "title" }, h("span", { class: "tally" }, kind), h("small", {}, place));
    return h("li", {}, heading, h("p", {}, reason), h("pre", {}, record));
  });
  const kinds = `${count(rows.undecodable)} undecodable, ${count(rows.uncomputable)} uncomputable, ${count(rows.late)} late`;
  const shown = `Showing ${count(rejects.length)} of ${counted(rejected(rows), "reject")} (${kinds}). `;
  const footnote = h("p", { class: "footnote" }, shown, h("code", {}, "leat rejects"), " lists them all.");
  return [h("ul", { class: "rejects scrolls" }, items), footnote];
}
