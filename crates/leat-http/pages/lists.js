// The lists of jobs and of servers.

import { call, poll } from "./api.js";
import { h, update } from "./dom.js";
import { elapsed, moment } from "./format.js";
import { badge, empty, setTitle, table } from "./widgets.js";

/** @import { Job, Server } from "./types.js" */

const STATUSES = ["queued", "started", "cancelling", "succeeded", "failed", "cancelled"];

/** @param {Record<string, string | number | null>} values */
const query = (values) =>
  new URLSearchParams(Object.entries(values).flatMap(([name, value]) => (value ? [[name, String(value)]] : [])));

/** @param {Job} job */
const named = (job) => [
  h("a", { href: `#/jobs/${job.id}` }, job.name),
  h("small", {}, job.status === "failed" && job.reason ? job.reason : job.id),
];

/**
 * @param {URLSearchParams} search
 * @param {AbortSignal} left
 */
export function jobsPage(search, left) {
  setTitle("Jobs");
  const [status, cursor] = [search.get("status"), search.get("cursor")];
  const filters = [null, ...STATUSES].map((choice) =>
    h("a", { href: `#/?${query({ status: choice })}`, "aria-current": choice === status && "true" }, choice ?? "all"),
  );
  const [list, pager] = [h("section", { class: "card", id: "jobs" }), h("div", { class: "actions" })];
  poll(left, async () => {
    /** @type {{jobs: Job[], next: number | null}} */
    const { jobs, next } = await call(`jobs?${query({ status, cursor })}`);
    const rows = table(jobs, [
      ["Job", named, "main"],
      ["Status", (job) => badge(job.status)],
      ["Kind", (job) => job.template ?? (job.kind === "sql" ? "SQL" : job.kind), "wide-only"],
      ["Server", (job) => job.server ?? "–", "wide-only code"],
      ["Submitted", (job) => moment(job.submitted_at), "wide-only"],
      ["Duration", (job) => elapsed(job.started_at, job.finished_at), "number"],
    ]);
    const none = status
      ? empty(`No ${status} jobs`)
      : empty("No jobs yet", "Submit one here, or with ", h("code", {}, "leat job submit JOB.sql"), ".");
    update(list, jobs.length > 0 ? rows : none);
    update(
      pager,
      cursor && h("a", { class: "button", href: `#/?${query({ status })}` }, "Newest"),
      next && h("a", { class: "button", href: `#/?${query({ status, cursor: next })}` }, "Older"),
    );
  });
  const submit = h("a", { class: "button primary", href: "#/submit" }, "Submit a job");
  const heading = h("div", { class: "heading" }, h("h1", {}, "Jobs"), submit);
  return h("div", { class: "stack" }, heading, h("div", { class: "filters" }, filters), list, pager);
}

/** @param {AbortSignal} left */
export function serversPage(left) {
  setTitle("Servers");
  const list = h("section", { class: "card", id: "servers" });
  poll(left, async () => {
    /** @type {{servers: Server[]}} */
    const { servers } = await call("servers");
    const rows = table(servers, [
      ["Server", (server) => server.id, "code"],
      ["Address", (server) => server.address, "code"],
      ["Started", (server) => moment(server.started_at), "wide-only"],
      ["Up for", (server) => elapsed(server.started_at, null), "number"],
    ]);
    update(list, rows);
  });
  return h("div", { class: "stack" }, h("h1", {}, "Servers"), list);
}
