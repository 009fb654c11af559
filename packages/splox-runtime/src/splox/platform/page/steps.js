// What an agent does between its words: tool calls and background commands.

import { codeBlock } from "./code.js";
import { badge, fill, h, icon } from "./dom.js";

const SHORT = 1000;

/** The marks that reorder text are spelled out, or a command could be made to read as another. */
const inOrder = (text) => text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (one) => `\\u${one.charCodeAt().toString(16)}`);

/** A line that unfolds. */
export function fold(symbol, name, preview, state, ...content) {
  const line = [h("span.name", name), h("span.preview", inOrder(preview.slice(0, 300)))];
  return h("details.fold", h("summary", icon("chevron"), symbol && icon(symbol), line, state), content);
}

const part = (label, text) => h("div.part", h("h4", label), codeBlock(inOrder(text), label === "command" ? "bash" : ""));

const MARKS = {
  running: () => h("span.spinner", { role: "img", "aria-label": "Running" }),
  done: () => h("span.done", { role: "img", "aria-label": "Done" }, icon("check")),
  failed: () => badge("Failed", "bad"),
  refused: () => badge("Refused", "bad"),
  unknown: () => badge("Outcome unknown", "warn"),
  cancelled: () => badge("Stopped"),
};

export const mark = (outcome) => MARKS[outcome]?.() ?? badge(outcome);

export function toolCall(event) {
  const state = h("span.state", mark("running"));
  const given = namedArguments(event.arguments);
  const preview = given.map(([, text]) => text.slice(0, 300)).join(" · ");
  const details = fold(null, event.tool, preview, state, given.map(([name, text]) => part(name, text)));
  return {
    element: h("div.call", details),
    tool: event.tool,
    running: true,
    finish(returned) {
      this.running = false;
      fill(state, returned ? mark(returned.outcome) : badge("No result"));
      if (returned) details.append(part("Result", returned.text || "(nothing)"));
      if (returned && !this.delegate?.accountsFor(returned)) this.element.classList.remove("delegation");
    },
    /** A call that only hands a task to an agent gives way to that agent's line, unless it has more to tell. */
    adopt(conversation, agent) {
      this.element.append(conversation.frame);
      if (agent !== event.tool || !this.running) return;
      this.delegate = conversation;
      this.element.classList.add("delegation");
    },
    /** The gate of an earlier daemon cuts a long question short, and nobody should approve what they were not shown. */
    showInFullIfLong() {
      if (event.arguments.length > SHORT) details.open = true;
    },
  };
}

/** Each argument as [name, text]. What a model wrote need not be JSON, and is then shown as it came. */
function namedArguments(json) {
  // Ids beyond 2^53 must be shown with the digits that the tool gets.
  const exact = (_, value, context) => (typeof value === "number" && context ? JSON.rawJSON(context.source) : value);
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  try {
    const given = JSON.parse(json, exact);
    if (given?.constructor === Object) return Object.entries(given).map(([name, value]) => [name, shown(value)]);
  } catch {}
  return json ? [["Arguments", json]] : [];
}

export const endedCommand = (event) =>
  h("div.call", fold("terminal", "Background command ended", event.command, null,
    part("command", event.command),
    part("Output", event.output || "(nothing)"),
  ));
