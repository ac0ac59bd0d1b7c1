// Which worker holds each task and each standby.

import { h } from "./dom.js";
import { bytes, counted } from "./format.js";
import { empty, table } from "./widgets.js";

/** @import { Report, Task } from "./types.js" */

const COLOURS = 6;

/**
 * The class that gives a worker its colour.
 * @param {Report} report
 * @param {string | null} worker
 */
export function colour({ status }, worker) {
  const index = worker === null ? -1 : (status?.workers.toSorted().indexOf(worker) ?? -1);
  return index < 0 ? "" : `colour-${index % COLOURS}`;
}

/**
 * @param {Report} report
 * @param {string} worker
 * @param {string | false} note
 */
const chip = (report, worker, note = false) =>
  h("span", { class: `chip ${colour(report, worker)}` }, h("code", {}, worker), note && h("small", {}, note));

/** @param {Report} report */
export function workerLegend(report) {
  const { workers = [], tasks = [] } = report.status ?? {};
  const chips = workers.toSorted().map((worker) => {
    const owned = counted(tasks.filter((task) => task.owner === worker).length, "task");
    const copies = tasks.filter((task) => task.standbys.includes(worker)).length;
    return chip(report, worker, copies > 0 ? `${owned}, ${counted(copies, "standby")}` : owned);
  });
  return h("div", { class: "chips" }, chips);
}

/** @param {Report} report */
export function tasksPanel(report) {
  if (!report.status) return empty("No tasks yet", "They appear once the run has started.");
  /** @param {Task} task */
  const owner = ({ owner, intended }) =>
    owner ? chip(report, owner, intended !== null && intended !== owner && `moving to ${intended}`) : "–";
  /** @param {Task} task */
  function standbys({ standbys, lags }) {
    const chips = standbys.map((worker) => chip(report, worker, lag(lags[worker])));
    return chips.length > 0 ? h("div", { class: "chips" }, chips) : "–";
  }
  /** @param {Task} task */
  const waiting = ({ finished, waiting_for }) => (finished ? "finished" : (waiting_for ?? "–"));
  return table(
    report.status.tasks,
    [
      ["Task", (task) => task.id, "code"],
      ["Owner", (task) => [owner(task), task.reason && h("small", {}, task.reason)]],
      ["Standbys", standbys],
      ["State", (task) => bytes(task.state_bytes), "number"],
      ["Watermark", (task) => task.watermark ?? "–"],
      ["Waiting for", waiting, "prose muted"],
    ],
    (task) => `${task.id.split(".")[0]} · ${task.operator}`,
  );
}

/** @param {number | undefined} commits */
function lag(commits) {
  if (commits === undefined) return "restoring";
  return commits === 0 ? "caught up" : `${counted(commits, "commit")} behind`;
}
