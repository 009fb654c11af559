// The person's machines, with the agents that each has.

import { api, get, keepFresh } from "./api.js";
import { ask, badge, count, h, iconButton, notice, redraw, sheet, table, when } from "./dom.js";
import { howToEnrol } from "./enrol.js";

/** Without the time of a linked machine's heartbeat, which would redraw a view under the person's hand. */
const inDetail = ({ id }) => get(["machines", id]).then((one) => (one.online ? { ...one, seen_at: null } : one));
export const machinesInDetail = async () => Promise.all((await get("machines")).map(inDetail));

export const outOfDate = () => notice("The platform cannot be reached, so this may be out of date.", "warn");

export async function machinesView({ signal }) {
  const list = h("div.stack");
  const show = (machines, stale) =>
    redraw(list,
      stale && outOfDate(),
      machines.map((machine) => card(machine, stale, () => refresh())),
    );
  const refresh = await keepFresh(machinesInDetail, show, signal);
  return sheet("Machines", "Your agents run on these, with the files and plugins that are there.", list, howToEnrol());
}

export function presence({ online }, stale, label) {
  const state = stale ? "Unknown" : online ? "Online" : "Offline";
  return Object.assign(badge(label ?? state, state === "Online" ? "good.lit" : "lit"), { title: state });
}

function card({ id, name, online, system, build, seen_at, inventory }, stale, refresh) {
  async function rename() {
    const typed = await ask("Rename this machine", { value: name, verb: "Rename" });
    if (typed) await api("PATCH", ["machines", id], { name: typed }).then(refresh);
  }

  async function remove() {
    const text = "Its token is revoked and its turns end. Its chats can still be read.";
    if (await ask(`Remove ${name}?`, { text, verb: "Remove", style: "danger" })) {
      await api("DELETE", ["machines", id]).then(refresh);
    }
  }

  const seen = !online && (seen_at ? `last seen ${when(seen_at * 1000)}` : "has never linked");
  const facts = [system, build && `build ${build}`, inventory && count(inventory.plugins.length, "plugin"), seen];
  const agents = (inventory?.agents ?? []).map((agent) => [
    [h("code", agent.name), " ", agent.name === inventory.chat_agent && badge("chat")],
    agent.description,
    agent.model ?? "splox:default",
  ]);
  return h("section.card.stack", { "aria-label": name, "data-key": id },
    h("div.row",
      h("div.row.title", h("h2", name), presence({ online }, stale)),
      iconButton("pencil", "Rename machine", rename),
      iconButton("trash", "Remove machine", remove),
    ),
    h("p.muted", facts.filter(Boolean).join(" · ")),
    inventory?.problem && notice(inventory.problem),
    agents.length > 0 && table(["Agent", "Does", "Model"], agents),
  );
}
