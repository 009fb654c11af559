// Elements and small widgets. Strings only ever become text nodes: nothing on this page parses markup.

/** `h("a.button", {href, onclick}, "text", child)`. Attributes and children that are null or false are left out. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, content);
}

export function fill(element, ...content) {
  element.replaceChildren();
  for (const child of content.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

/** Like `fill`, and the focus and the open folds stay. What has no address is known by the `data-key` around it. */
export function redraw(element, ...content) {
  const identity = (part) => `${part.closest("[data-key]")?.dataset.key} ${part.tagName} ${part.href ?? part.ariaLabel}`;
  const all = (selector) => [...element.querySelectorAll(selector)];
  const focused = element.contains(document.activeElement) && identity(document.activeElement);
  const folds = new Map(all("details").map((fold) => [identity(fold), fold.open]));
  fill(element, content);
  for (const fold of all("details")) fold.open = folds.get(identity(fold)) ?? fold.open;
  all("a, button, select, summary").find((part) => identity(part) === focused)?.focus({ preventScroll: true });
}

const ICONS = {
  account: "M12 12a4 4 0 1 0 0-8 4 4 0 0 0 0 8M5 20c1-6 13-6 14 0",
  agent: "M6 4v8a4 4 0 0 0 4 4h9M15 12l4 4-4 4",
  apps: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM17 14v6M14 17h6",
  check: "M5 13l4 4L19 7",
  chevron: "M9 6l6 6-6 6",
  clip: "M20 11l-8 8a5 5 0 0 1-7-7l8-8a3.4 3.4 0 0 1 5 5l-8 8a1.7 1.7 0 0 1-2.5-2.5L15 7",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  cross: "M6 6l12 12M18 6L6 18",
  file: "M6 3h8l4 4v14H6zM13 3v5h5",
  machines: "M5 5h14v11H5zM2 20h20",
  menu: "M4 7h16M4 12h16M4 17h16",
  pencil: "M4 20l1-5L16 4l4 4L9 19z",
  plugins: "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  plus: "M12 5v14M5 12h14",
  retry: "M19 12a7 7 0 1 1-2.3-5.2M18 3v4.5h-4.5",
  search: "M11 17a6 6 0 1 0 0-12 6 6 0 0 0 0 12M15.5 15.5L20 20",
  send: "M12 19V5M6 11l6-6 6 6",
  shield: "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6z",
  stop: "M7 7h10v10H7z",
  terminal: "M5 7l5 5-5 5M13 17h6",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  path.setAttribute("d", ICONS[name]);
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon", `icon-${name}`);
  svg.append(path);
  return svg;
}

/** Splox's messages set code in backticks. */
export const phrase = (text) => text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", piece) : piece));

export const logo = () => h("img.logo", { src: "page/icon.svg", alt: "" });
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, h("span", text));
export const notice = (text, tone = "bad") => h(`p.notice.${tone}`, phrase(text));
export const empty = (title, ...text) => h("div.empty", h("h2", title), h("p", text));

export const sheet = (title, lead, ...content) =>
  h("div.scroll", h("div.sheet", h("h1", title), h("p.lead", lead), content));

export function toast(text) {
  const element = h("p", phrase(text));
  document.getElementById("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), 8000);
}

/** A button that cannot be pressed again while `act` runs, and that tells of a failure. */
export function button(label, act, style = "plain") {
  const element = h(`button.${style}`, { type: "button" }, label);
  element.addEventListener("click", async (event) => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await act(event);
    } catch (error) {
      toast(error.message);
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}

export function iconButton(name, label, act) {
  return Object.assign(button(icon(name), act, "quiet"), { title: label, ariaLabel: label });
}

export function copyButton(text) {
  if (!navigator.clipboard) return null; // browsers offer it only over HTTPS and on loopback
  const element = iconButton("copy", "Copy", async () => {
    await navigator.clipboard.writeText(text);
    fill(element, icon("check"));
    setTimeout(() => fill(element, icon("copy")), 1500);
  });
  return element;
}

/**
 * A modal question. Gives the typed text when there is a `value` to edit, else true; and null when it is dismissed, or
 * the person goes elsewhere. `fault(typed)` says why a text cannot be taken.
 */
export function ask(title, { text, value, verb, style = "primary", fault = () => "" }) {
  const oninput = () => input.setCustomValidity(fault(input.value.trim()));
  const field = { value, required: true, maxlength: 200, "aria-label": title, oninput };
  const input = value !== undefined && h("input", field);
  const buttons = h("div.row.end", button("Cancel", () => dialog.close()), h(`button.${style}`, { value: "yes" }, verb));
  const form = h("form.stack", { method: "dialog" }, h("h2", title), text && h("p.muted", text), input, buttons);
  const dialog = h("dialog", { "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  if (input) input.select();
  const dismiss = () => dialog.close();
  addEventListener("hashchange", dismiss);
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      removeEventListener("hashchange", dismiss);
      dialog.remove();
      resolve(dialog.returnValue !== "yes" ? null : input ? input.value.trim() : true);
    }),
  );
}

export function select(label, options, chosen, onPick) {
  const choices = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { "aria-label": label, title: label, onchange: ({ target }) => onPick(target.value) }, choices);
}

export const table = (head, rows) =>
  h("div.table", h("table",
    h("thead", h("tr", head.map((cell) => h("th", cell)))),
    h("tbody", rows.map((row) => h("tr", row.map((cell, at) => h("td", { "data-name": head[at] }, cell))))),
  ));

/** An address that is safe to send a browser to, or null. */
export function webAddress(text) {
  try {
    const url = new URL(text);
    return ["http:", "https:", "mailto:"].includes(url.protocol) ? url.href : null;
  } catch {
    return null;
  }
}

export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const when = (date) => new Date(date).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
