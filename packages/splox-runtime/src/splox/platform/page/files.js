// The files of a prompt: chosen in the composer, and shown in the chat.

import { api, fileAddress } from "./api.js";
import { button, fill, h, icon, iconButton, toast } from "./dom.js";

const MOST = 10;
const SHOWN = /^image\/(png|jpeg|gif|webp)$/;

const size = (bytes) =>
  bytes < 2 ** 20 ? `${Math.ceil(bytes / 2 ** 10)} KiB` : `${Number((bytes / 2 ** 20).toFixed(1))} MiB`;

/** The files that wait to be sent. They come from a button, from the clipboard, or by a drop anywhere on the page. */
export function tray(largest, onChange, signal) {
  const element = h("div.files");
  const chooser = h("input", { type: "file", multiple: true, hidden: true });
  let waiting = [];

  function add(file) {
    if (file.size > largest) return toast(`${file.name} has ${size(file.size)}. A file can have ${size(largest)}.`);
    if (waiting.length === MOST) return toast(`A message can have ${MOST} files.`);
    // It is copied now, since a browser refuses to read a file that has changed after it was chosen.
    const content = file.arrayBuffer().then((bytes) => new Blob([bytes], { type: file.type }));
    const entry = { name: file.name, size: file.size, content };
    show([...waiting, entry]);
    content.catch(() => {
      remove([entry]);
      toast(`${file.name} cannot be read. If it is a folder, attach its files.`);
    });
  }

  function show(files) {
    waiting = files;
    const remover = (file) => iconButton("cross", `Remove ${file.name}`, () => remove([file]));
    fill(element, files.map((file) => h("span.file", label(file), remover(file))));
    onChange();
  }

  const remove = (files) => show(waiting.filter((file) => !files.includes(file)));

  function take(event, files) {
    if (!files.length) return;
    event.preventDefault();
    for (const file of files) add(file);
  }

  chooser.addEventListener("change", (event) => {
    take(event, chooser.files);
    chooser.value = "";
  });
  const on = (name, listener) => addEventListener(name, listener, { signal });
  // Spreadsheets copy a picture of the cells along with their text.
  const isRichText = ({ types }) => types.includes("text/plain") && types.includes("text/html");
  on("paste", (event) => isRichText(event.clipboardData) || take(event, event.clipboardData.files));
  on("drop", (event) => take(event, event.dataTransfer.files));
  on("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  const attach = [iconButton("clip", "Attach files", () => chooser.click()), chooser];
  return { element, button: attach, remove, files: () => waiting };
}

/** Put a turn's files into a chat, and give their ids. A second try has the same ids, so none is stored twice. */
export async function upload(chatId, turnId, files) {
  const ids = files.map((_, index) => `${chatId.slice(0, 32)}${turnId}${index}`);
  for (const [index, { name, content }] of files.entries()) {
    await api("PUT", `chats/${chatId}/files/${ids[index]}?name=${encodeURIComponent(name)}`, await content);
  }
  return ids;
}

const label = (file) => [icon("file"), h("span.name", file.name), h("span.muted", size(file.size))];

/** A button that saves the file. A picture takes its place once that has loaded. */
export function sentFile({ id, name, media_type, size }, signal) {
  const save = async () => h("a", { href: await fileAddress(id, signal), download: name }).click();
  const element = button(label({ name, size }), save, "file");
  const show = (href) =>
    element.replaceWith(h("a.picture", { href, target: "_blank" }, h("img", { src: href, alt: name, title: name })));
  if (SHOWN.test(media_type)) fileAddress(id, signal).then(show, () => {});
  return element;
}
