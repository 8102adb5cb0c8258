// Markdown from the model. HTML is off, links are http(s) only, and an image is a link that nobody fetches.

import { make } from "./dom.js";
import { emphasisAtWordEdges } from "./emphasis.js";
import MarkdownIt from "./vendor/markdown-it-15.2.2.js";
import { words } from "./words.js";

const parser = new MarkdownIt({ html: false, linkify: true, breaks: true }).use(emphasisAtWordEdges);
const { escapeHtml } = parser.utils;
const { rules } = parser.renderer;
const NEW_TAB = 'target="_blank" rel="noopener noreferrer"';
const isWebAddress = (address) => /^https?:\/\//i.test(address);

// Chinese puts no space after an address. A bare one ends at its punctuation, or at a character that begins no new part.
const AFTER_ADDRESS = /[\u3000-\u303f\uff00-\uffef“”‘’…—]|(?<![/=#_\u2e80-\ud7ff-])[\u2e80-\ud7ff]/g;
for (const name of ["test", "match", "matchAtStart"]) {
  const find = parser.linkify[name].bind(parser.linkify);
  // Only the search for links sees the spaces, and every position stays the same.
  parser.linkify[name] = (text) => find(text.replace(AFTER_ADDRESS, " "));
}

function linkTo(address) {
  return isWebAddress(address) ? `<a href="${escapeHtml(address)}" title="${escapeHtml(address)}" ${NEW_TAB}>` : "<a>";
}

rules.link_open = (tokens, at) => linkTo(tokens[at].attrGet("href"));
rules.image = (tokens, at) =>
  `${linkTo(tokens[at].attrGet("src"))}[${escapeHtml(`${words.image} ${tokens[at].content}`.trim())}]</a>`;
// The stock cells carry a style attribute, which the content security policy forbids.
rules.th_open = rules.td_open = (tokens, at) =>
  `<${tokens[at].tag} class="${tokens[at].attrGet("style")?.replace("text-align:", "") ?? ""}">`;

function rendered(source) {
  return [...make("template", { innerHTML: parser.render(source) }).content.children];
}

function copyButton(text) {
  const button = make("button.quiet.copy", words.copy);
  button.onclick = () => navigator.clipboard.writeText(text).then(() => (button.textContent = words.copied));
  button.onblur = () => (button.textContent = words.copy);
  return button;
}

export function markdown(source) {
  const node = make("div.markdown", rendered(source));
  // The clipboard is there only on loopback and over HTTPS.
  if (navigator.clipboard) for (const code of node.querySelectorAll("pre")) code.append(copyButton(code.textContent));
  return node;
}

const LONGEST_TAIL = 4000;

/** Markdown that arrives in pieces. Only the unfinished tail is drawn again, so a frame's cost stays bounded. */
export class GrowingMarkdown {
  node = make("div.markdown.growing");
  #tail = "";
  #tailNodes = [];
  #frame = 0;

  add(text) {
    this.#tail += text;
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    this.#frame = 0;
    const [settled, tail] = splitSettled(this.#tail);
    for (const node of this.#tailNodes) node.remove();
    [this.#tail, this.#tailNodes] = [tail, rendered(tail)];
    this.node.append(...rendered(settled), ...this.#tailNodes);
  }
}

/** The blocks that no more text can change, and the rest. */
function splitSettled(source) {
  const last = parser.parse(source, {}).findLast((token) => token.level === 0 && token.map);
  const lines = source.split("\n");
  const start = last?.map[0] ?? 0;
  const tail = lines.slice(start).join("\n");
  if (tail.length <= LONGEST_TAIL) return [lines.slice(0, start).join("\n"), tail];
  // One long block is cut too, and goes on under its own opening lines until the whole reply is drawn.
  const opening = lines.slice(start, start + ({ fence: 1, table_open: 2 }[last?.type] ?? 0));
  const rest = [...opening, lines.at(-1)].join("\n");
  return rest.length > LONGEST_TAIL ? [source, [...opening, ""].join("\n").slice(-200)] : [lines.slice(0, -1).join("\n"), rest];
}
