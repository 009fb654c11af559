// Where a person writes a prompt, adds files, picks its model, and stops a turn.

import { newId } from "./api.js";
import { ask, button, h, icon, select } from "./dom.js";
import { tray } from "./files.js";

const DEFAULT_MODEL = "splox:default";
const OTHER = "";

/** `send({id, prompt, model, files})` and `stop()` may fail. What was typed stays in this tab until it has been sent. */
export function composer({ draftKey, models, model, limits, pickers, send, stop, signal }) {
  const input = h("textarea", { rows: 1, "aria-label": "Message", placeholder: "Ask for anything…" });
  const picker = modelPicker(models, model ?? DEFAULT_MODEL);
  const sender = Object.assign(button(icon("send"), submit, "primary.round"), { ariaLabel: "Send" });
  const stopper = Object.assign(button(icon("stop"), stop, "round"), { ariaLabel: "Stop", title: "Stop", hidden: true });
  const attached = tray(limits.file_bytes, changed, signal);
  let attempt = null;

  async function submit() {
    const [prompt, files] = [input.value, attached.files()];
    // After a failure the same message keeps its id, so it cannot arrive twice.
    if (attempt?.prompt !== prompt || attempt.files !== files) attempt = { id: newId(), prompt, files };
    await send({ ...attempt, model: picker.value });
    attempt = null;
    if (input.value.startsWith(prompt)) input.value = input.value.slice(prompt.length);
    attached.remove(files);
    input.focus();
  }

  function changed() {
    sender.disabled = !input.value.trim() && !attached.files().length;
    if (input.value) sessionStorage.setItem(draftKey, input.value);
    else sessionStorage.removeItem(draftKey);
  }

  input.value = sessionStorage.getItem(draftKey) ?? "";
  input.addEventListener("input", changed);
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    sender.click();
  });
  changed();
  const tools = h("div.tools", attached.button, h("div.pickers", picker, pickers), stopper, sender);
  const element = h("div.composer", attached.element, input, tools);
  return { element, model: () => picker.value, showStop: (shown) => (stopper.hidden = !shown) };
}

function modelPicker({ models, providers }, chosen) {
  const named = [...new Set([...models, chosen])].filter((name) => name !== DEFAULT_MODEL);
  const options = [[DEFAULT_MODEL, "Default model"], ...named.map((name) => [name, name]), [OTHER, "Another model…"]];
  const picker = select("Model", options, chosen, onPick);
  const text = `Write it as provider:name. This platform's providers are: ${providers.join(", ") || "none"}.`;

  function fault(name) {
    if (/^local(:.+)?$/.test(name)) return "";
    const provider = /^([^\s:]+):\S+$/.exec(name)?.[1];
    if (!provider) return "A model's name is provider:name, without spaces.";
    const isKnown = providers.includes(provider) || providers.includes(provider.replace(/-(chat|responses)$/, ""));
    return isKnown ? "" : `This platform has no provider ${provider}.`;
  }

  async function onPick(picked) {
    if (picked === OTHER) {
      picker.value = chosen;
      const name = await ask("Another model", { text, value: "", verb: "Use it", fault });
      const isNew = name && ![...picker.options].some(({ value }) => value === name);
      if (isNew) picker.lastChild.before(h("option", { value: name }, name));
      picker.value = name || chosen;
    }
    chosen = picker.value;
  }

  return picker;
}
