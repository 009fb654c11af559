// The gate's questions, and the page that lists what was allowed for good and takes it back.

import { api, keepFresh } from "./api.js";
import { codeBlock } from "./code.js";
import { badge, button, empty, h, icon, notice, phrase, redraw, sheet } from "./dom.js";
import { machinesInDetail, outOfDate } from "./machines.js";

const LASTING = { prefix: "Allow these", always: "Always allow" };
const LANGUAGES = { command: "bash", diff: "diff", json: "json" };

/** An earlier daemon sends no card, and has only the "always" of one tool. */
const cardOf = ({ card, text, tool, choices }) =>
  card ?? {
    heading: text,
    details: [],
    reach: choices.includes("always") ? { always: `every call of ${tool}, with any arguments, in every chat` } : {},
  };

const detail = ({ name, text, kind }) =>
  h("div.detail", { "data-kind": kind }, h("h4", name), codeBlock(text, LANGUAGES[kind]));

export function question(event) {
  const { heading, details, reach } = cardOf(event);
  // The second half of a double click may land on the next question, which has moved under the pointer.
  const reply = (answer) => (click) =>
    click.detail < 2 && api("POST", ["turns", event.turn_id, "answers"], { question: event.key, answer });
  const lasting = Object.keys(LASTING).filter((answer) => answer in reach);
  const element = h("div.question", { role: "group", "aria-label": "Approval" },
    h("div.asked", icon("shield"), h("strong", heading)),
    details.map(detail),
    h("div.row", button("Allow once", reply("once"), "primary"), button("Deny", reply("no"))),
    lasting.map((answer) => h("div.lasting", button(LASTING[answer], reply(answer)), h("p", phrase(reach[answer])))),
  );

  function settle(answer) {
    const told = lasting.includes(answer)
      ? ["Allowed from now on: ", phrase(reach[answer]), ". ", h("a", { href: "#/approvals" }, "Take it back")]
      : ({ once: "You allowed this once", no: "You denied this" }[answer] ?? "Not answered");
    element.replaceWith(h("p.settled", { title: event.text }, icon("shield"), h("span", told)));
  }

  return { element, settle };
}

export async function approvalsView({ signal }) {
  const list = h("div.stack");
  const load = async () =>
    (await machinesInDetail()).map(({ id, name, online, inventory, withdrawing }) =>
      ({ id, name, online, withdrawing, allowances: inventory?.allowances, problem: inventory?.problem }));
  const none = () => empty("Nothing is allowed for good", "What you allow for more than one call is listed here.");
  function show(machines, stale) {
    const having = machines.filter(({ allowances }) => allowances?.length !== 0);
    redraw(list, stale && outOfDate(), having.length ? having.map((machine) => card(machine, () => refresh())) : none());
  }
  const refresh = await keepFresh(load, show, signal);
  return sheet("Approvals", "What you have allowed for good. Take one back, and you are asked again.", list);
}

function card({ id, name, online, allowances, withdrawing, problem }, refresh) {
  const takeBack = (allowance) => () => api("DELETE", ["machines", id, "allowances", allowance.id]).then(refresh);
  const row = (allowance) =>
    h("li", { "data-key": `${id} ${allowance.id}` },
      h("p", h("strong", allowance.subject), " may ", phrase(allowance.text)),
      withdrawing.includes(allowance.id)
        ? badge(online ? "Being taken back" : "Holds until the machine is back", "warn")
        : button("Take back", takeBack(allowance)),
    );
  return h("section.card.stack", { "aria-label": name },
    h("h2", name),
    allowances
      ? h("ul.rows", allowances.map(row))
      : notice(problem ?? "This machine has sent no list. Update Splox there, and start its daemon.", "warn"),
  );
}
