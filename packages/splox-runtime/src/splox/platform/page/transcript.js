// A chat's events, folded into elements: turns, which hold conversations, which hold words and steps.

import { api, newId } from "./api.js";
import { question } from "./approvals.js";
import { button, copyButton, fill, h, icon, notice } from "./dom.js";
import { sentFile } from "./files.js";
import { markdown } from "./markdown.js";
import { endedCommand, fold, mark, toolCall } from "./steps.js";

export class Transcript {
  element = h("div.transcript", { role: "log" });
  #turns = new Map();
  #open = new Set();
  #model;
  #signal;
  #away = null;

  /** `model()` gives the pick with which a failed turn is tried again. */
  constructor(model, signal) {
    [this.#model, this.#signal] = [model, signal];
    const timer = setInterval(() => this.#showStatus(), 1000);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  /** The name of the chat's machine while that is offline, else null. */
  set away(name) {
    this.#away = name;
    this.#showStatus();
  }

  /** The id of the oldest turn that has not ended. */
  get current() {
    return this.#open.values().next().value;
  }

  add(event) {
    if (event.type === "prompted") {
      const turn = new Turn(event, this.#model, this.#signal);
      this.#turns.set(event.turn_id, turn);
      this.#open.add(event.turn_id);
      this.element.append(turn.element);
    } else {
      this.#turns.get(event.turn_id)?.add(event);
      if (event.type === "ended" && !event.conversation) this.#open.delete(event.turn_id);
    }
    this.#showStatus();
  }

  #showStatus() {
    for (const id of this.#open) this.#turns.get(id).showStatus(id === this.current, this.#away);
  }
}

class Turn {
  #own = new Conversation();
  #conversations = new Map([[null, this.#own]]);
  #calls = [];
  #questions = new Map();
  // Hidden from screen readers, the clock is not read out each second.
  #status = h("p.status", h("span"), h("span", { "aria-hidden": "true" }));
  #isStopping = false;
  #sent;
  #latest;
  #model;

  constructor(event, model, signal) {
    [this.#sent, this.#latest, this.#model] = [event, event, model];
    this.element = h("article.turn", opening(event, signal), this.#own.element, this.#status);
  }

  showStatus(isFirst, away) {
    const seconds = Date.now() / 1000 - this.#latest.at;
    const [wait, left] = this.#waitsFor(isFirst, away, seconds);
    const clock = left ? `in ${duration(Math.ceil(left))}` : seconds >= 5 ? `· ${duration(Math.floor(seconds))}` : "";
    this.#status.hidden = this.#questions.size > 0;
    for (const [index, text] of [wait, clock].entries()) {
      if (this.#status.children[index].textContent !== text) this.#status.children[index].textContent = text;
    }
  }

  /** In words, and in how many seconds that ends, if it is known. */
  #waitsFor(isFirst, away, seconds) {
    const latest = this.#latest;
    if (!isFirst) return ["Waiting for the turn before it"];
    if (away) return [`Waiting for ${away} to come back`];
    if (this.#isStopping) return ["Stopping"];
    if (latest.type === "prompted") return ["Waiting for the machine"];
    if (latest.type === "retrying") return [`${latest.reason}. Trying again`, Math.max(0, latest.seconds - seconds)];
    if (latest.type === "delta" && latest.text) return ["Writing"];
    const call = this.#calls.findLast(({ running, delegate }) => running && !delegate);
    return [call ? `Running ${call.tool}` : "Waiting for the model"];
  }

  add(event) {
    const conversation = this.#conversations.get(event.conversation) ?? this.#begin(event);
    this.#latest = event;
    switch (event.type) {
      case "delta":
        conversation.preview(event);
        break;
      case "said":
        conversation.say(event.text);
        break;
      case "called": {
        const call = Object.assign(toolCall(event), { id: event.call_id, conversation });
        this.#calls.push(call);
        conversation.element.append(call.element);
        break;
      }
      case "returned":
        this.#call(event.call_id, conversation)?.finish(event);
        break;
      case "asked": {
        const asked = question(event);
        this.#questions.set(event.key, asked);
        const call = this.#call(event.call_id, conversation);
        if (!event.card) call?.showInFullIfLong();
        (call ?? conversation).element.append(asked.element);
        for (let around = asked.element; (around = around.parentElement?.closest("details")); ) around.open = true;
        break;
      }
      case "answered":
        this.#settle(event.question, event.answer);
        break;
      case "lapsed":
        this.#settle(event.question, null);
        break;
      case "command_ended":
        conversation.element.append(endedCommand(event));
        break;
      case "cancelling":
        this.#isStopping = true;
        this.#dropQuestions();
        break;
      case "ended":
        this.#end(conversation, event);
        if (conversation === this.#own) this.#finish(event);
    }
  }

  /** Models reuse call ids, so the latest call that is still running is the one meant. */
  #call(id, conversation) {
    const matches = (call) => call.id === id && (!conversation || call.conversation === conversation);
    return this.#calls.findLast((call) => matches(call) && call.running) ?? this.#calls.findLast(matches);
  }

  #begin({ conversation: id, call_id, agent = "Agent", prompt = "" }) {
    const conversation = new Conversation();
    conversation.state = h("span.state", mark("running"));
    const task = prompt && h("p.task", prompt);
    conversation.frame = fold("agent", agent, prompt, conversation.state, task, conversation.element);
    conversation.frame.classList.add("agent");
    conversation.frame.open = true;
    const call = this.#call(call_id);
    if (call) call.adopt(conversation, agent);
    else this.#own.element.append(h("div.call", conversation.frame));
    this.#conversations.set(id, conversation);
    return conversation;
  }

  #settle(key, answer) {
    this.#questions.get(key)?.settle(answer);
    this.#questions.delete(key);
  }

  #dropQuestions() {
    for (const key of this.#questions.keys()) this.#settle(key, null);
  }

  #end(conversation, { outcome, output, error }) {
    if (conversation.outcome) return;
    conversation.outcome = outcome;
    // Structured output is never said.
    conversation.say(outcome === "done" && output?.trim() !== conversation.said.trim() ? output : "");
    for (const call of this.#calls) if (call.running && call.conversation === conversation) call.finish(null);
    if (outcome === "failed") conversation.element.append(notice(error || "It failed, and gave no reason."));
    if (!conversation.frame) return;
    fill(conversation.state, mark(outcome));
    conversation.frame.open = outcome === "failed";
  }

  #finish({ outcome, at }) {
    this.#dropQuestions();
    for (const conversation of this.#conversations.values()) this.#end(conversation, { outcome: "cancelled" });
    const took = duration((at - this.#sent.at).toFixed(1));
    const facts = [outcome === "cancelled" && "Stopped", this.#sent.model, took].filter(Boolean).join(" · ");
    const id = newId(); // so that a second press cannot make a second turn
    const retry = () => api("POST", ["turns", this.#sent.turn_id, "retry"], { id, model: this.#model() });
    const retrier = outcome === "failed" && button([icon("retry"), "Retry"], retry, "retry");
    this.#status.replaceWith(h("footer.row", retrier, this.#own.said && copyButton(this.#own.said), facts));
  }
}

function opening({ text, origin, files = [], retry_of }, signal) {
  if (retry_of) return h("p.settled", icon("retry"), "Tried again");
  if (origin !== "person") return h("p.settled", "A background command woke the agent");
  return [h("div.files", files.map((file) => sentFile(file, signal))), h("div.prompt", text.trim() && text)];
}

const duration = (seconds) => (seconds < 100 ? `${seconds} s` : `${Math.round(seconds / 60)} min`);

class Conversation {
  element = h("div.conversation");
  said = "";
  #draft = null;
  #text = "";
  #timer = null;

  /** Whether this sub-agent's conversation shows all that its call returned. */
  accountsFor({ outcome, text }) {
    return outcome === this.outcome && (outcome === "failed" || text === this.said);
  }

  preview({ text, restart }) {
    this.#text = restart ? text : this.#text + text;
    this.#draft ??= this.element.appendChild(h("div.words", { "aria-busy": "true" }));
    // Each drawing reads the whole text again, so a long one is drawn less often.
    this.#timer ??= setTimeout(() => {
      this.#timer = null;
      fill(this.#draft, markdown(this.#text));
    }, 30 + this.#text.length / 200);
  }

  say(text) {
    clearTimeout(this.#timer);
    this.#draft?.remove();
    [this.#draft, this.#text, this.#timer] = [null, "", null];
    if (!text?.trim()) return;
    this.said = text;
    this.element.append(h("div.words", markdown(text)));
  }
}
