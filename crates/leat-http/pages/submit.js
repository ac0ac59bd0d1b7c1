// The form that submits a script or runs a template.

import { call, explain, poll, Refusal } from "./api.js";
import { h } from "./dom.js";
import { editor } from "./editor.js";
import { empty, field, setTitle, tabs } from "./widgets.js";

/** @import { Job, Parameter, Template } from "./types.js" */

const DRAFT = "leat-draft";
const EXAMPLE = `CREATE TABLE orders (…) WITH ('connector' = …);
CREATE TABLE totals (…) WITH ('connector' = …);

INSERT INTO totals SELECT … FROM orders;`;

/**
 * Opens the form with this script in it.
 * @param {string} script
 */
export function editScript(script) {
  sessionStorage.setItem(DRAFT, script);
  location.hash = "#/submit";
}

/** @param {AbortSignal} left */
export function submitPage(left) {
  setTitle("Submit a job");
  const templates = h("div");
  poll(left, async () => {
    /** @type {{templates: Template[]}} */
    const known = await call("templates?limit=1000");
    const none = empty("No templates", "Register one with ", h("code", {}, "PUT /api/v1/templates/NAME"), ".");
    templates.replaceChildren(known.templates.length > 0 ? templateForm(known.templates) : none);
    return true;
  });
  const choices = tabs([
    ["SQL script", scriptForm()],
    ["Template", templates],
  ]);
  return h("div", { class: "stack" }, h("h1", {}, "Submit a job"), choices.element);
}

function scriptForm() {
  const script = editor(EXAMPLE);
  script.setText(sessionStorage.getItem(DRAFT) ?? "");
  script.input.required = true;
  script.input.addEventListener("input", () => sessionStorage.setItem(DRAFT, script.input.value));
  script.input.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) script.input.form?.requestSubmit();
  });
  return jobForm([script.element], () => ({ sql: script.input.value }), script.showError);
}

/** @param {Template[]} templates */
function templateForm(templates) {
  const options = templates.map(({ name }) => h("option", { value: name }, name));
  const [choice, description] = [h("select", { name: "template" }, options), h("span")];
  const fields = h("div", { class: "fields" });
  /** @type {[string, HTMLInputElement | HTMLSelectElement, string | null][]} */
  let controls = [];
  function showParameters() {
    const template = templates[choice.selectedIndex];
    const parameters = (template?.parameters ?? []).map((parameter) => ({ ...parameter, input: control(parameter) }));
    controls = parameters.map((it) => [it.name, it.input, (it.default ?? null) === null ? null : it.input.value]);
    description.textContent = template?.description ?? "";
    fields.replaceChildren(...parameters.map((it) => field(it.name, it.input, it.description ?? it.type)));
  }
  choice.addEventListener("change", showParameters);
  showParameters();
  return jobForm([field("Template", choice, description), fields], () => ({
    template: choice.value,
    // As text, since a JavaScript number would round a large integer. A default is left to the server, which has it exactly.
    parameters: Object.fromEntries(
      controls.filter(([, input, shown]) => input.value !== shown).map(([name, input]) => [name, input.value]),
    ),
  }));
}

/** @param {Parameter} parameter */
function control({ name, type, default: initial }) {
  const [value, attributes] = [String(initial ?? ""), { "data-parameter": name }];
  if (type !== "boolean")
    return h("input", { ...attributes, value, required: type !== "string" || (initial ?? null) === null });
  const options = ["false", "true"].map((option) => h("option", { selected: option === value }, option));
  return h("select", attributes, options);
}

/**
 * @param {HTMLElement[]} fields
 * @param {() => object} request
 * @param {(message: string, line: number, column: number) => void} [showAtLine]
 */
function jobForm(fields, request, showAtLine) {
  const name = h("input", { name: "name", placeholder: "Optional", autocomplete: "off" });
  const [problem, button] = [h("p", { class: "problem", role: "alert" }), h("button", { class: "primary" }, "Submit")];
  const actions = h("div", { class: "actions" }, button, h("a", { class: "button", href: "#/" }, "Back"));
  const form = h("form", { class: "stack padded" }, field("Name", name), fields, problem, actions);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (button.disabled) return;
    button.disabled = true;
    problem.textContent = "";
    try {
      /** @type {Job} */
      const job = await call("jobs", { method: "POST", body: { name: name.value.trim() || undefined, ...request() } });
      location.hash = `#/jobs/${job.id}`;
    } catch (error) {
      if (!(error instanceof Refusal && error.status))
        problem.textContent = `${explain(error)}. See the list before you try again.`;
      else if (error.line && showAtLine) showAtLine(error.message, error.line, error.column ?? 1);
      else problem.textContent = error.message;
      button.disabled = false;
    }
  });
  return form;
}
