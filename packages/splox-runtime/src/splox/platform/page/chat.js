// A chat, and the start of a new one.

import { announce, api, follow, get, keepFresh, newId } from "./api.js";
import { composer } from "./composer.js";
import { ask, badge, fill, h, iconButton, logo, notice, redraw, select } from "./dom.js";
import { howToEnrol } from "./enrol.js";
import { upload } from "./files.js";
import { machinesInDetail, presence } from "./machines.js";
import { Transcript } from "./transcript.js";

export async function newChatView({ signal }) {
  const [models, limits] = await Promise.all([get("models"), get("limits")]);
  const [pickers, hint] = [h("span.pickers"), h("div.stack")];
  let place = {}; // with an id for each pick, by which a second try finds the chat that the first one made

  const load = async () =>
    (await machinesInDetail()).map(({ id, name, online, inventory }) =>
      ({ id, name, online, agents: inventory?.agents ?? [], own: inventory?.chat_agent, problem: inventory?.problem }));
  const pickAgent = (name) => (place = { ...place, id: newId(), agent: name || null });

  function show(machines, id = place.machine_id) {
    const machine = machines.find((one) => one.id === id) ?? machines.find(({ online }) => online) ?? machines[0];
    if (machine?.id !== place.machine_id) place = { id: newId(), machine_id: machine?.id };
    fill(hint, machine ? [!machine.online && away(machine), machine.problem && notice(machine.problem)] : howToEnrol());
    if (!machine) return fill(pickers);
    const names = new Set([...machine.agents.map(({ name }) => name), place.agent]);
    const others = [...names].filter((name) => name && name !== machine.own).map((name) => [name, name]);
    const agents = [["", machine.own ?? "Default agent"], ...others];
    const choices = machines.map(({ id, name }) => [id, name]);
    redraw(pickers,
      choices.length > 1 && select("Machine", choices, machine.id, (picked) => show(machines, picked)),
      agents.length > 1 && select("Agent", agents, place.agent, pickAgent),
    );
  }

  async function send(turn) {
    const chat = await api("POST", "chats", place);
    await sendTurn(chat.id, turn);
    localStorage.setItem("model", turn.model);
    if (!signal.aborted) location.hash = `#/chats/${chat.id}`;
  }

  await keepFresh(load, (machines) => show(machines), signal);
  // The platform lists a pick once it has answered, so a mistyped one never becomes the default.
  const model = models.models.find((name) => name === localStorage.getItem("model"));
  const box = composer({ draftKey: "draft", models, model, limits, pickers, send, signal });
  return h("div.scroll.centre", h("div.welcome", logo(), h("h1", "What shall we work on?"), box.element, hint));
}

export async function chatView({ id, signal }) {
  const [chat, models, limits] = await Promise.all([get(["chats", id]), get("models"), get("limits")]);
  const transcript = new Transcript(() => box.model(), signal);
  const [title, place, hint] = [h("h1", chat.title || "New chat"), h("span.row"), h("div")];
  const link = Object.assign(notice("Reconnecting to the platform…", "warn"), { hidden: true });
  const scroller = h("div.scroll", transcript.element);
  const toEnd = stickToEnd(scroller, transcript.element, signal);
  const send = (turn) => sendTurn(id, turn).then(toEnd);
  const stop = () => api("POST", ["turns", transcript.current, "cancel"]);
  const box = composer({ draftKey: `draft:${id}`, models, model: chat.model, limits, send, stop, signal });

  function onEvent(event) {
    transcript.add(event);
    box.showStop(Boolean(transcript.current));
    if (event.id > chat.last_event && event.type !== "delta") announce("chats");
  }

  function showMachine(machines, stale) {
    const machine = machines.find((known) => known.id === chat.machine_id);
    fill(place, chat.agent && badge(chat.agent), machine && presence(machine, stale, machine.name));
    transcript.away = machine && !machine.online && !stale ? machine.name : null;
    fill(hint, machine ? !machine.online && !stale && away(machine) : notice("This chat's machine was removed.", "warn"));
  }

  async function rename() {
    const typed = await ask("Rename this chat", { value: title.textContent, verb: "Rename" });
    if (typed) title.textContent = (await api("PATCH", ["chats", id], { title: typed })).title;
    announce("chats");
  }

  async function remove() {
    const text = "What it is doing stops, and its machine forgets it too. This cannot be undone.";
    if (!(await ask(`Delete “${title.textContent}”?`, { text, verb: "Delete", style: "danger" }))) return;
    await api("DELETE", ["chats", id]);
    onGone();
  }

  const onGone = () => location.replace("#/");
  follow(id, { onEvent, onGone, onLink: (up) => (link.hidden = up) }, signal);
  await keepFresh(() => get("machines"), showMachine, signal);
  const actions = [iconButton("pencil", "Rename chat", rename), iconButton("trash", "Delete chat", remove)];
  return h("div.chat", h("header", title, place, actions), scroller, h("div.dock", link, hint, box.element));
}

async function sendTurn(chatId, { files, ...turn }) {
  return api("POST", ["chats", chatId, "turns"], { ...turn, files: await upload(chatId, turn.id, files) });
}

const away = ({ name }) => notice(`${name} is offline. Messages wait until it is back.`, "warn");

/** Keep the newest text in view, unless the person has scrolled up to read. Gives a function that goes back down. */
function stickToEnd(scroller, content, signal) {
  let stuck = true;
  let top = 0;
  const toEnd = () => {
    stuck = true;
    scroller.scrollTop = scroller.scrollHeight;
  };
  scroller.addEventListener("scroll", () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;
    stuck = atEnd || (stuck && scroller.scrollTop >= top);
    top = scroller.scrollTop;
  });
  content.addEventListener("click", (event) => event.target.closest("summary") && (stuck = false));
  const observer = new ResizeObserver(() => stuck && toEnd());
  observer.observe(content);
  observer.observe(scroller);
  signal.addEventListener("abort", () => observer.disconnect());
  return toEnd;
}
