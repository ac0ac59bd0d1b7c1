// Calls to the server or worker that served the page.

import { existing } from "./dom.js";

// The token is never a cookie, so the browser sends it with no request that another page starts.
const TOKEN = "leat-token";
const REFRESH_MS = 1000;
const TIMEOUT_MS = 20_000;

/** A call that failed. Its status is 0 if there was no answer. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {{message: string, line?: number, column?: number}} error
   */
  constructor(status, { message, line, column }) {
    super(message);
    this.status = status;
    this.line = line;
    this.column = column;
  }
}

/** Sends `change` when the token is set or dropped. */
export const session = new EventTarget();

export const token = () => sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);

/**
 * @param {string | null} secret
 * @param {boolean} outlivesTab
 */
export function setToken(secret, outlivesTab = false) {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(TOKEN);
  if (secret) (outlivesTab ? localStorage : sessionStorage).setItem(TOKEN, secret);
  session.dispatchEvent(new Event("change"));
}

/**
 * Calls the API. The path is relative, so that a proxy may serve the console under a prefix.
 * @template T
 * @param {string} path
 * @param {{method?: string, body?: object, secret?: string | null}} options
 * @returns {Promise<T>}
 */
export async function call(path, { method = "GET", body, secret = token() } = {}) {
  const headers = new Headers(body ? { "content-type": "application/json" } : {});
  if (secret) headers.set("authorization", `Bearer ${secret}`);
  const request = { method, headers, body: body && JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(`api/v1/${path}`, request).catch(() => null);
  if (!response) throw new Refusal(0, { message: "There is no answer" });
  if (response.ok) return response.json();
  if (response.status === 401 && secret === token()) setToken(null);
  const answer = await response.json().catch(() => null);
  throw new Refusal(response.status, answer?.error ?? { message: `${response.status} ${response.statusText}` });
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Refusal ? error.message : "The answer cannot be shown");

/**
 * Runs `refresh` each second while the tab is in view, until it returns true or the page is left.
 * @param {AbortSignal} left
 * @param {() => Promise<boolean | void>} refresh
 */
export async function poll(left, refresh) {
  const offline = existing("#offline");
  left.addEventListener("abort", () => (offline.hidden = true));
  while (!left.aborted) {
    try {
      const isDone = await refresh();
      offline.hidden = true;
      if (isDone) return;
    } catch (error) {
      if (left.aborted) return;
      if (!(error instanceof Refusal)) console.error(error);
      offline.textContent = `${explain(error)}. What you see may be out of date. Trying again…`;
      offline.hidden = false;
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    await new Promise(requestAnimationFrame);
  }
}
