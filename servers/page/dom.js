// Small tools for building the page. Text always goes in as text, never as markup.

export const byId = (id) => document.getElementById(id);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** `make("p.note", {title: "…"}, child, …)`. The properties are optional, and empty children are left out. */
export function make(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  if (rest[0]?.constructor === Object) Object.assign(node, rest.shift());
  node.append(...rest.flat().filter(Boolean));
  return node;
}

/** Like `replaceChildren`, but a node that stays keeps its focus, selection and scroll position. */
export function setChildren(parent, nodes) {
  const wanted = new Set(nodes.filter(Boolean));
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let place = parent.firstChild;
  for (const node of wanted) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** The value at `key`, made on first use. */
export function kept(map, key, create) {
  if (!map.has(key)) map.set(key, create());
  return map.get(key);
}

const UNSEEN = /((?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;
// The joiners and selectors inside a standard emoji are visible, as its shape. The lookahead is for speed.
const EMOJI = /((?=\p{Emoji})\p{RGI_Emoji}(?:(?<=\p{Emoji_Presentation})\uFE0F)?)/v;

/** Text with its control, direction and invisible characters spelled out, so that it cannot pass for other text. */
export function revealed(text) {
  const code = (character) => character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  const spelled = (piece) => piece.split(UNSEEN).map((part, at) => (at % 2 ? make("mark", `U+${code(part)}`) : part));
  return UNSEEN.test(text) ? text.split(EMOJI).flatMap((piece, at) => (at % 2 ? piece : spelled(piece))) : [text];
}

export function submitOnEnter(field) {
  field.addEventListener("keydown", (event) => {
    // Safari ends a composition before the Enter that confirms it, which only its key code gives away.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    field.form.requestSubmit();
  });
}

/** Keeps what is typed in `field` across a refresh, until `forget` is called. */
export function keepDraft(field, key) {
  field.value = sessionStorage.getItem(key) ?? field.defaultValue;
  field.oninput = () => sessionStorage.setItem(key, field.value);
  return { forget: () => sessionStorage.removeItem(key) };
}

/** On a touch screen, focus would raise the keyboard over what is being read. */
export function focusForTyping(field) {
  if (matchMedia("(pointer: fine)").matches) field.focus({ preventScroll: true });
}
