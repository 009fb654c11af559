// Each machine's plugins: what they may do, in the machine's words, what they did, and what they are worth.

import { keepFresh } from "./api.js";
import { codeBlock } from "./code.js";
import { badge, count, empty, h, icon, notice, phrase, redraw, sheet, when } from "./dom.js";
import { machinesInDetail, outOfDate } from "./machines.js";

export async function pluginsView({ signal }) {
  const list = h("div.stack");
  function show(machines, stale) {
    const having = machines.filter(({ inventory }) => inventory?.plugins.length || inventory?.problem);
    const cards = having.map(({ id, name, inventory: { plugins, problem } }) => [
      machines.length > 1 && h("h3", `On ${name}`),
      problem && notice(problem),
      plugins.map((plugin) => card(plugin, id, problem)),
    ]);
    const none = empty("No plugins yet", "Add one on a machine with ", h("code", "splox plugin install"), ".");
    redraw(list, stale && outOfDate(), having.length ? cards : none);
  }
  await keepFresh(machinesInDetail, show, signal);
  return sheet("Plugins", "What each one may do, what it did, and what it is worth.", list);
}

function card(plugin, machineId, machineProblem) {
  const { name, version, description, abilities, risk, signature, publisher_key, problem } = plugin;
  return h("section.card.stack", { "aria-label": name, "data-key": `${machineId} ${name}` },
    h("div.row",
      h("h2", name),
      h("span.muted.grow", version),
      risk && badge(`${risk} risk`, { medium: "warn", high: "bad" }[risk]),
      state(plugin),
    ),
    description && h("p.muted", description),
    problem && problem !== machineProblem && notice(problem),
    abilities.length > 0 &&
      h("div.halves.wide-left", h("div.stack", h("h3", "It may"), abilities.map(ability)), worth(plugin)),
    !abilities.length && !problem && h("p.muted", "Update this machine to see what the plugin can do."),
    plugin.activity && abilities.length > 0 && activity(plugin.activity),
    signature && h("p.muted.small", `Signature: ${signature}`, publisher_key && ` (key ${publisher_key})`),
  );
}

/** Green is only for a plugin that runs, as it was sealed, under a signature that this machine checked. */
function state({ kind, status, trust, signature, problem }) {
  if (status && status !== "installed") return badge(status, problem ? "bad" : "warn");
  if (kind !== "installed") return badge("yours");
  return trust && badge(trust, trust === "unverified" ? "warn" : signature === "valid" ? "good" : "plain");
}

const ability = ({ title, note, items, warning }) =>
  h("div.ability",
    h("p", h(warning ? "strong.warn" : "strong", `${title}.`), " ", h("span.muted", note)),
    items.length > 0 && h("ul.small", items.map((item) => h("li", item))),
  );

/** From the machine's audit log. A plugin that was denied something has it unfolded. */
function activity(entries) {
  if (!entries.length) return h("p.activity.muted.small", "No recent calls.");
  const denied = entries.some(({ allowed }) => !allowed);
  return h("details.activity", { open: denied },
    h("summary", icon("chevron"), h("h3", denied ? "Recent calls and denials" : "Recent calls")),
    h("ul.rows", entries.map(auditEntry)),
  );
}

function auditEntry({ at, count: times, what, allowed, reason, client, fix }) {
  return h("li",
    h("div.row",
      allowed ? badge("Allowed") : badge("Denied", "bad"),
      h("strong", what),
      facts(times > 1 && count(times, "time"), client && `from ${client}`, when(at)),
    ),
    reason && h("p.muted", phrase(reason)),
    fix && h("div", h("h4", "To allow it, on its machine"), codeBlock(fix)),
  );
}

const facts = (...known) => h("p.muted.small", known.filter(Boolean).join(" · "));
const percent = (score) => `${Math.round(score * 100)}%`;
const points = (delta) => Math.round(delta * 100).toLocaleString("en", { signDisplay: "exceptZero" });

function worth({ evaluation, eval_command }) {
  const heading = h("h3", "Evaluation");
  if (!evaluation) {
    const hint = eval_command && [" Run ", h("code", eval_command), "."];
    return h("div.stack", heading, h("p.muted", "These files have not been evaluated.", hint));
  }
  const { at, cases, score, score_without, delta, interval, model, worth: byClient } = evaluation;
  const bar = (label, value) =>
    value != null && h("label.score", h("span", label), h("progress", { value, max: 1 }), h("span", percent(value)));
  return h("div.stack",
    heading,
    byClient.map(inClient),
    !byClient.length && [delta != null && effect(delta, ...(interval ?? [])), facts(model, count(cases, "case"))],
    byClient.length < 2 && h("div", bar("With", score), bar("Without", score_without)),
    facts(when(at)),
  );
}

function inClient({ client, model, delta, low, high, cases, tokens, tokens_without }) {
  const cost = tokens > 0 && `${count(tokens, "token")} a run, ${tokens_without.toLocaleString()} without it`;
  return h("div", effect(delta, low, high), facts(`In ${client}`, model, count(cases, "case"), cost));
}

function effect(delta, low, high) {
  const [verdict, tone] = low > 0 ? ["Helps", "good"] : high < 0 ? ["Harms", "bad"] : ["No clear effect", "plain"];
  return h("div.row",
    h(`strong.delta.${tone}`, `${points(delta)} points`),
    low != null && h("span.muted", `${points(low)} to ${points(high)}`),
    badge(verdict, tone),
  );
}
