// The platform's API. Addresses are relative, so the page also works under a proxy's path.

const READ_TIMEOUT = 30_000;

// The session is kept in localStorage, which belongs to one port. A cookie would go to every port of the host.
const SESSION = `session:${location.pathname}`;

/** Tells the frame of the page: "signed-out", "switched" by another tab, or "chats" when their list has changed. */
export const news = new EventTarget();
export const announce = (name) => news.dispatchEvent(new Event(name));

let person = null;

/** Tabs share one session. With the id of the person whom this tab shows, the platform refuses to act for another. */
export const actAs = (id) => (person = id);

const unreachable = () => Promise.reject(new Error("The platform cannot be reached. Try again in a moment."));

/** `path` is a list of segments, which are escaped, or a string. `body` is a file, or becomes JSON. */
async function request(method, path, { body, signal }) {
  const token = localStorage.getItem(SESSION);
  const address = `v1/${Array.isArray(path) ? path.map(encodeURIComponent).join("/") : path}`;
  const isJson = body && !(body instanceof Blob);
  const headers = {
    ...(token && { Authorization: `Bearer ${encodeURIComponent(token)}` }),
    ...(person && { "Splox-Person": person }),
    ...(isJson && { "Content-Type": "application/json" }),
  };
  const options = { method, headers, body: isJson ? JSON.stringify(body) : body, signal };
  const response = await fetch(address, options).catch(unreachable);
  if (response.ok) return response;
  if (response.status === 401 && path !== "session") announce("signed-out");
  if (response.status === 412) announce("switched");
  const refusal = await response.json().catch(() => null);
  const message = refusal?.error?.message ?? `The platform answered ${response.status}. Try again in a moment.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export async function api(method, path, body) {
  const signal = method === "GET" ? AbortSignal.timeout(READ_TIMEOUT) : null;
  const response = await request(method, path, { body, signal });
  return response.status === 204 ? null : response.json();
}

export const get = (path) => api("GET", path);

export const openSession = async (token) => localStorage.setItem(SESSION, (await api("POST", "session", { token })).token);
export const endSession = () => api("DELETE", "session").then(() => localStorage.removeItem(SESSION));

/** The name of the person whose token this is, by default the session's. */
export async function nameOf(token = localStorage.getItem(SESSION)) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(token)}` };
  return token && (await (await fetch("v1/me", { headers }).catch(unreachable)).json()).name;
}

/** An address of a file's content that works without the session, in this browser, until `signal` aborts. */
export async function fileAddress(id, signal) {
  const address = URL.createObjectURL(await (await request("GET", ["files", id], { signal })).blob());
  signal.addEventListener("abort", () => URL.revokeObjectURL(address));
  return address;
}

export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/**
 * Load now and every few seconds until `signal` aborts, and `show(data, stale)` what has changed. Gives a function
 * that reloads. While the platform does not answer, the data is the last that it gave, and is stale.
 */
export async function keepFresh(load, show, signal) {
  let latest;
  let shown;
  let asked = 0;
  let answered = 0;
  async function refresh() {
    const mine = ++asked;
    const [data, stale] = await load().then(
      (fresh) => [fresh, false],
      (error) => (latest ? [latest, true] : Promise.reject(error)),
    );
    if (mine < answered || signal.aborted) return;
    [answered, latest] = [mine, data];
    const json = JSON.stringify([data, stale]);
    if (json === shown) return;
    shown = json;
    show(data, stale);
  }
  await refresh();
  const timer = setInterval(() => (signal.aborted ? clearInterval(timer) : refresh()), 4000);
  return refresh;
}

/** Hand each of a chat's events to `onEvent` once, across lost connections, until `signal` aborts. */
export function follow(chatId, { onEvent, onLink, onGone }, signal) {
  let connection;
  let timer;
  let last = 0;

  function close() {
    connection?.abort();
    clearTimeout(timer);
  }

  // EventSource cannot send a header. The platform writes each event's data as one line.
  async function read(signal) {
    const { body } = await request("GET", `chats/${encodeURIComponent(chatId)}/events?after=${last}`, { signal });
    onLink(true);
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let chunk; !(chunk = await reader.read()).done && !signal.aborted; ) {
      const lines = (unfinished + chunk.value).split("\n");
      unfinished = lines.pop();
      for (const line of lines.filter((line) => line.startsWith("data:"))) {
        const event = JSON.parse(line.slice("data:".length));
        last = event.id;
        queueMicrotask(() => onEvent(event)); // so that a fault in drawing does not pass for a lost connection
      }
    }
  }

  async function open() {
    close();
    // A browser has six connections to a host, so tabs that nobody sees give theirs up.
    if (signal.aborted || document.hidden) return;
    const mine = (connection = new AbortController()).signal;
    const status = await read(mine).catch((error) => error.status);
    if (mine.aborted) return;
    if (status === 404) return onGone();
    onLink(false);
    timer = setTimeout(open, 1000);
  }

  document.addEventListener("visibilitychange", open, { signal });
  signal.addEventListener("abort", close);
  open();
}
