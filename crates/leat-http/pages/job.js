// A job's page on a server.

import { call, explain, poll, Refusal } from "./api.js";
import { h, update } from "./dom.js";
import { elapsed, moment } from "./format.js";
import { liveView, runFacts } from "./live.js";
import { logView } from "./log.js";
import { editScript } from "./submit.js";
import { badge, empty, facts, setTitle, table, tabs } from "./widgets.js";

/** @import { Definition, Job, Report } from "./types.js" */

/**
 * @param {string} id
 * @param {AbortSignal} left
 */
export function jobPage(id, left) {
  const path = `jobs/${id}`;
  const [title, summary] = [h("div", { class: "title" }), h("div", { class: "stack" })];
  const [live, log, attempts, definition] = [liveView(), logView(path), h("div", { id: "attempts" }), h("div")];
  const cancel = cancelButton(path);
  const panels = tabs([["Log", log.element], ...live.panels, ["Attempts", attempts], ["Definition", definition]]);
  const heading = h("div", { class: "heading" }, title, cancel.button);
  const page = h(
    "div",
    { class: "stack", hidden: true },
    heading,
    summary,
    live.element,
    panels.element,
    cancel.dialog,
  );

  async function refresh() {
    // The job is read first, so that once it has ended the report and the log are its last.
    /** @type {Job} */
    const job = await call(path);
    const [[report, trouble], isLogComplete] = await Promise.all([readReport(path), log.refresh()]);
    if (left.aborted) return true;
    if (!definition.hasChildNodes()) definition.append(definitionView(await call(`${path}/definition`)));
    setTitle(job.name);
    update(title, h("h1", {}, job.name), badge(job.status));
    update(summary, jobFacts(job, report), job.reason && reason(job), trouble && h("p", { class: "notice" }, trouble));
    update(attempts, attemptsTable(job));
    cancel.button.hidden = !["queued", "started"].includes(job.status);
    page.hidden = false;
    live.show(report, job.finished_at !== null);
    return job.finished_at !== null && isLogComplete;
  }

  poll(left, () =>
    refresh().catch((error) => {
      if (!(error instanceof Refusal && error.status === 404)) throw error;
      page.replaceChildren(empty("No such job", "Finished jobs are removed after the server's keep time."));
      page.hidden = false;
      return true;
    }),
  );
  return page;
}

/**
 * A tracked run's state may be out of reach, and the rest of its page should still work.
 * @param {string} path
 * @returns {Promise<[report: Report | null, trouble?: string]>}
 */
async function readReport(path) {
  try {
    return [await call(`${path}/report`)];
  } catch (error) {
    if (error instanceof Refusal) return [null, `The job's figures cannot be read: ${error.message}`];
    throw error;
  }
}

/** @param {Job} job */
const reason = (job) => h("p", { id: "reason", class: job.status === "failed" ? "problem" : "notice" }, job.reason);

/**
 * @param {Job} job
 * @param {Report | null} report
 */
function jobFacts(job, report) {
  return facts({
    Job: h("code", {}, job.id),
    Template: job.template,
    Submitted: moment(job.submitted_at),
    Duration: job.started_at && elapsed(job.started_at, job.finished_at),
    Server: job.server && h("code", {}, job.server),
    "Exit code": job.exit_code,
    ...runFacts(report),
  });
}

/** @param {Job} job */
function attemptsTable({ attempts, state }) {
  if (attempts.length === 0) return empty("Not started");
  const rows = table(attempts, [
    ["Attempt", (attempt) => attempt.number],
    ["Server", (attempt) => attempt.server, "code"],
    ["Started", (attempt) => moment(attempt.started_at)],
    ["Duration", (attempt) => elapsed(attempt.started_at, attempt.ended_at), "number"],
    ["Ending", (attempt) => attempt.reason ?? "–", "prose"],
  ]);
  return [rows, state && h("p", { class: "footnote" }, "The job's state is in ", h("code", {}, state), ".")];
}

/** @param {Definition} definition */
function definitionView({ sql, ...others }) {
  const text = h("pre", { id: "definition", class: "text" }, sql ?? JSON.stringify(others, null, 2));
  if (sql === undefined) return text;
  const edit = h("button", { type: "button" }, "Edit as a new job");
  edit.addEventListener("click", () => editScript(sql));
  return h("div", {}, text, h("div", { class: "footnote" }, edit));
}

/** @param {string} path */
function cancelButton(path) {
  const button = h("button", { id: "cancel", type: "button", class: "danger", hidden: true }, "Cancel job");
  const confirm = h("button", { id: "confirm", type: "button", class: "primary danger" }, "Cancel job");
  const [keep, problem] = [h("button", { type: "button" }, "Keep it"), h("p", { class: "problem", role: "alert" })];
  const warning = h("p", {}, "It stops for good. The output that it has committed stays.");
  const actions = h("div", { class: "actions" }, keep, confirm);
  const dialog = h(
    "dialog",
    {},
    h("div", { class: "stack" }, h("h2", {}, "Cancel this job?"), warning, problem, actions),
  );
  button.addEventListener("click", () => dialog.showModal());
  keep.addEventListener("click", () => dialog.close());
  confirm.addEventListener("click", async () => {
    try {
      await call(`${path}/cancel`, { method: "POST" });
      dialog.close();
    } catch (error) {
      problem.textContent = explain(error);
    }
  });
  return { button, dialog };
}
