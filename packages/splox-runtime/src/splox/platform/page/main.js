// The frame of the page: who is signed in, and which view the address names.

import { accountView, signInView } from "./account.js";
import { actAs, get, nameOf, news, openSession } from "./api.js";
import { approvalsView } from "./approvals.js";
import { appsView } from "./apps.js";
import { chatView, newChatView } from "./chat.js";
import { ask, button, empty, fill, h, iconButton, phrase, toast } from "./dom.js";
import { enrolView } from "./enrol.js";
import { machinesView } from "./machines.js";
import { pluginsView } from "./plugins.js";
import { sidebar } from "./sidebar.js";

/** A view takes `{id, query, signal}` and gives its element. `signal` aborts when the person leaves it. */
const VIEWS = new Map([
  ["account", accountView],
  ["approvals", approvalsView],
  ["apps", appsView],
  ["chats/:id", chatView],
  ["enrol/:id", enrolView],
  ["machines", machinesView],
  ["plugins", pluginsView],
]);

const root = document.getElementById("root");
let session = null;
let visit = null;
let main = null;

async function signIn(token) {
  await openSession(token);
  await enter();
}

async function enter() {
  leave();
  const me = await get("me");
  actAs(me.person_id);
  session = new AbortController();
  const nav = await sidebar(me, session.signal);
  const menu = h("div.menu", iconButton("menu", "Menu", () => root.classList.toggle("menu-open")));
  const shade = h("div.shade");
  const closeMenu = ({ target }) => target.closest("a, .shade") && root.classList.remove("menu-open");
  for (const part of [nav, shade]) part.addEventListener("click", closeMenu);
  main = h("main");
  fill(root, menu, shade, nav, main);
  await route();
  return me;
}

function leave() {
  session?.abort();
  visit?.abort();
  session = main = null;
  actAs(null);
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function showSignIn(problem) {
  leave();
  document.title = "Splox";
  fill(root, signInView(problem, signIn)).querySelector("input").focus();
}

const failure = (error, retry) =>
  h("div.scroll.centre", empty("That did not work", phrase(error.message)), button("Try again", retry));

async function route() {
  visit?.abort();
  const { signal } = (visit = new AbortController());
  const [path, query] = location.hash.split("?");
  const [, name, id = ""] = path.split("/");
  let view;
  try {
    const place = { id: decodeURIComponent(id), query: new URLSearchParams(query), signal };
    view = await (VIEWS.get(id ? `${name}/:id` : name) ?? newChatView)(place);
  } catch (error) {
    view = failure(error, route);
  }
  if (signal.aborted) return;
  fill(main, view);
  const isTyping = document.activeElement?.matches("input"); // in the search, while the view was loading
  if (!isTyping && matchMedia("(pointer: fine)").matches) main.querySelector("textarea")?.focus();
}

/** Anybody can send a link with their own token in it, and would then be given the person's prompts and machines. */
async function maySwitchTo(token) {
  const now = await nameOf();
  const next = now && (await nameOf(token));
  if (!now || !next) return !now;
  const text = `You are signed in as ${now}. This link signs you in as ${next}.`;
  return now === next || ask("Switch account?", { text, verb: "Switch" });
}

async function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) history.replaceState(null, "", "#/"); // out of the address bar, and of the way back
  try {
    await (token && (await maySwitchTo(token)) ? signIn(token) : enter());
  } catch (error) {
    if (error.status === 401) showSignIn(token && error.message);
    else fill(root, failure(error, start));
  }
}

addEventListener("hashchange", () => (main && !location.hash.startsWith("#token=") ? route() : start()));
addEventListener("keydown", ({ key }) => key === "Escape" && root.classList.remove("menu-open"));
news.addEventListener("signed-out", () => {
  if (!session) return;
  sessionStorage.clear();
  showSignIn();
});
news.addEventListener("switched", async () => {
  if (!session) return;
  sessionStorage.clear();
  history.replaceState(null, "", "#/");
  await enter().then(({ name }) => toast(`Another tab has signed this browser in as ${name}.`), start);
});
start();
