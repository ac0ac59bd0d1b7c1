// A worker's console: the page of its one job.

import { call, poll, token } from "./api.js";
import { existing, h, update } from "./dom.js";
import { liveView, runFacts } from "./live.js";
import { offerSignOut, signInForm } from "./sign-in.js";
import { badge, facts, setTitle, tabs } from "./widgets.js";

/** @import { Report } from "./types.js" */

const hint = "LEAT_TOKEN if the worker has it set, or else the file that it named when it started.";
const live = liveView(signInForm("Rejected rows need the token", hint, "rejects"));
const summary = h("div", { class: "stack" });
const page = h("div", { class: "stack", hidden: true }, summary, live.element, tabs(live.panels).element);
existing("main").replaceChildren(page);
offerSignOut();

poll(new AbortController().signal, async () => {
  /** @type {Report} */
  const report = await call("report");
  report.rejects = token() ? await call("rejects") : null;
  setTitle(report.job);
  update(
    summary,
    h("div", { class: "title" }, h("h1", {}, report.job), badge(report.status?.run.status ?? "starting")),
    facts({ "This worker": report.worker && h("code", {}, report.worker), ...runFacts(report) }),
  );
  page.hidden = false;
  live.show(report, false);
});
