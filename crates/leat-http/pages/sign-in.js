// Asks for the token.

import { call, explain, Refusal, session, setToken, token } from "./api.js";
import { existing, h } from "./dom.js";
import { field } from "./widgets.js";

/**
 * @param {string} title
 * @param {string} hint Where to find the token.
 * @param {string} check A path that needs the token.
 */
export function signInForm(title, hint, check) {
  const secret = h("input", { type: "password", name: "token", required: true, pattern: String.raw`\s*[!-~]+\s*` });
  const remember = h("input", { type: "checkbox" });
  const problem = h("p", { class: "problem", role: "alert" });
  const form = h(
    "form",
    { class: "sign-in" },
    h("h2", {}, title),
    field("Token", secret, hint),
    h("label", { class: "choice" }, remember, "Remember it in this browser"),
    problem,
    h("button", { class: "primary" }, "Sign in"),
  );
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      await call(check, { secret: secret.value.trim() });
      setToken(secret.value.trim(), remember.checked);
      form.reset();
      problem.textContent = "";
    } catch (error) {
      const isWrong = error instanceof Refusal && error.status === 401;
      problem.textContent = isWrong ? "That is not the token." : `${explain(error)}.`;
    }
  });
  return form;
}

/** Makes the top bar's button work, and shows it while there is a token. */
export function offerSignOut() {
  const button = existing("#sign-out");
  const refresh = () => (button.hidden = !token());
  button.addEventListener("click", () => setToken(null));
  session.addEventListener("change", refresh);
  refresh();
}
