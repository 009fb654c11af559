// Apps: remote MCP servers that agents reach through the person's own accounts.

import { api, get } from "./api.js";
import { ask, badge, button, empty, fill, h, iconButton, notice, sheet, webAddress, when } from "./dom.js";

export async function appsView({ query, signal }) {
  const catalogue = await get("apps/catalogue");
  const [fault, mine, offered] = [h("div", { role: "alert" }), h("div.stack"), h("div.tiles")];
  const search = h("input", { type: "search", "aria-label": "Find an app", placeholder: "Find an app", oninput: offer });
  const wanted = query.get("connect");
  let connections;

  function failed({ message }) {
    fill(fault, notice(`The app was not connected. ${message}`)).scrollIntoView({ block: "nearest" });
  }

  const connect = (integration) =>
    api("POST", ["apps", "connect", integration]).then((url) => location.assign(webAddress(url) ?? "#/apps"), failed);

  async function refresh() {
    connections = await get("apps");
    const accounts = connections.map((one) => account(one, connections, refresh, connect));
    fill(mine, accounts.length > 0 && h("h3", "Your accounts"), accounts);
    offer();
  }

  function offer() {
    const typed = search.value.trim().toLowerCase();
    const found = catalogue.filter(({ id, name, description }) =>
      [id, name, description].some((text) => text?.toLowerCase().includes(typed)),
    );
    found.sort((one, other) => (other.id === wanted) - (one.id === wanted));
    const has = (app) => connections.some(({ integration }) => integration === app.id);
    const tiles = found.map((app) => tile(app, has(app), app.id === wanted, connect));
    fill(offered, tiles.length ? tiles : h("p.muted", "No app matches."));
  }

  if (query.has("issuer")) {
    await api("POST", "apps/callback", { issuer: query.get("issuer"), query: query.get("query") }).catch(failed);
    if (!signal.aborted) history.replaceState(null, "", "#/apps"); // the provider's code works once
  }
  if (wanted && !catalogue.some(({ id }) => id === wanted)) failed({ message: `There is no app “${wanted}”.` });
  await refresh();
  const none = empty("No apps yet", "The platform's operator lists them in ", h("code", "apps.yaml"), ".");
  return sheet("Apps", "Connect an account, and your agents can use it. Its tokens stay on the platform.",
    fault,
    mine,
    catalogue.length ? [h("div.row", h("h3.grow", "Catalogue"), catalogue.length > 6 && search), offered] : none,
  );
}

const initial = (name) => h("span.initial", { "aria-hidden": "true" }, [...name][0]?.toUpperCase());

const tile = ({ id, name, description }, connected, wanted, connect) =>
  h("section.card.stack", { "aria-label": name },
    h("div.row", initial(name), h("h2.grow", name)),
    h("p.muted.grow", description),
    h("div.row",
      h("span.grow", h("code", `app:${id}`)),
      button(connected ? "Add account" : "Connect", () => connect(id), wanted ? "primary" : "plain"),
    ),
  );

function account({ id, integration, name, label, status, created_at }, connections, refresh, connect) {
  const siblings = connections.filter((other) => other.integration === integration); // the newest first
  const number = siblings.length - siblings.findIndex((other) => other.id === id);
  const title = label ? `${name}: ${label}` : siblings.length > 1 ? `${name}: account ${number}` : name;
  const isDefault = siblings.length > 1 && siblings.find((other) => other.status === "connected")?.id === id;

  async function rename() {
    const typed = await ask("Name this account", { value: label ?? "", verb: "Rename" });
    if (typed) await api("PATCH", ["apps", id], { label: typed }).then(refresh);
  }

  async function disconnect() {
    const text = "Your agents can no longer use this account.";
    if (await ask(`Disconnect ${title}?`, { text, verb: "Disconnect", style: "danger" })) {
      await api("DELETE", ["apps", id]).then(refresh);
    }
  }

  const works = status === "connected";
  return h("section.card.row.account", { "aria-label": `${name} account` },
    initial(name),
    h("div.grow",
      h("div.row",
        h("h2", title),
        works ? badge("Connected", "good.lit") : badge("Expired", "warn.lit"),
        isDefault && badge(`Used for app:${integration}`),
      ),
      h("p.muted.small", h("code", `app:${id}`), ` since ${when(created_at * 1000)}`),
    ),
    iconButton("pencil", "Name account", rename),
    !works && button("Reconnect", () => connect(integration), "primary"),
    button("Disconnect", disconnect),
  );
}
