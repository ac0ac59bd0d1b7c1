// A job server's console: chooses the page by the address's fragment.

import { session, token } from "./api.js";
import { existing, h } from "./dom.js";
import { jobPage } from "./job.js";
import { jobsPage, serversPage } from "./lists.js";
import { offerSignOut, signInForm } from "./sign-in.js";
import { submitPage } from "./submit.js";
import { setTitle } from "./widgets.js";

let visit = new AbortController();

/**
 * @param {URL} address
 * @param {AbortSignal} left
 */
function page({ pathname, searchParams }, left) {
  if (!token()) {
    setTitle("Sign in");
    const hint = "LEAT_TOKEN if the server has it set, or else the file “token” in its data folder.";
    return h("div", { class: "card gate" }, signInForm("Sign in to this server", hint, "servers"));
  }
  const job = /^\/jobs\/([\w-]+)$/.exec(pathname)?.[1];
  if (job) return jobPage(job, left);
  if (pathname === "/submit") return submitPage(left);
  if (pathname === "/servers") return serversPage(left);
  return jobsPage(searchParams, left);
}

function route() {
  visit.abort();
  visit = new AbortController();
  const address = new URL(`page:/${location.hash.replace(/^#\/*/, "")}`);
  existing("main").replaceChildren(page(address, visit.signal));
  for (const link of document.querySelectorAll("nav a:not(.brand)")) {
    const isCurrent = (link.getAttribute("href") === "#/servers") === (address.pathname === "/servers");
    link.ariaCurrent = isCurrent ? "page" : null;
  }
}

addEventListener("hashchange", route);
session.addEventListener("change", route);
offerSignOut();
route();
