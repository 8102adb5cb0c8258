// The list of threads, with its search and its badges.

import * as api from "./api.js";
import { byId, kept, make, setChildren } from "./dom.js";
import { language, words } from "./words.js";

const ROWS_AT_A_TIME = 50;
const TYPING_PAUSE_MS = 150;
const BADGES = { waiting: "waiting", running: "running", failed: "failed", interrupted: "halted", limit: "halted" };

/** With `find`, the thread opens at the message that has those words. */
export const addressOf = (thread, find) => `#${new URLSearchParams({ thread, ...(find && { find }) })}`;

function when(moment) {
  const date = new Date(moment);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(language, isToday ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}

export class ThreadList {
  #overview = { rows: [] };
  #search = "";
  #limit = ROWS_AT_A_TIME;
  #items = new Map();
  #current = null;
  #more;

  /** `sync` leads to a call of `refresh`. */
  constructor(sync) {
    let timer;
    byId("search").oninput = () => {
      clearTimeout(timer);
      timer = setTimeout(sync, TYPING_PAUSE_MS);
    };
    byId("threads").onkeydown = moveByArrows;
    const onclick = () => {
      this.#limit += ROWS_AT_A_TIME;
      sync();
    };
    this.#more = make("li", make("button.quiet", { onclick }, words.more));
  }

  /** Every request that waits, oldest first. Undefined where the server has no inbox. */
  get requests() {
    return this.#overview.requests;
  }

  get waiting() {
    return (this.requests ?? this.#overview.rows.filter((row) => row.status === "waiting")).length;
  }

  rowOf(id) {
    return [this.#overview.opened, ...this.#overview.rows].find((row) => row?.thread_id === id);
  }

  select(id) {
    this.#current = id;
    this.#draw();
  }

  async refresh() {
    const search = byId("search").value.trim();
    this.#overview = await api.overview({ limit: this.#limit, search, thread: this.#current ?? "" });
    this.#search = search;
    this.#draw();
  }

  #draw() {
    const { rows, has_more } = this.#overview;
    const items = rows.map((row) => this.#item(row));
    const nothing = !items.length && make("li.nothing", this.#search ? words.noMatch : words.noThreads);
    setChildren(byId("threads"), [...items, nothing, has_more && this.#more]);
    // The whole list is one stop for the Tab key.
    const links = items.map((item) => item.firstChild);
    const stop = links.find((link) => link === document.activeElement) ?? links.find((link) => link.ariaCurrent) ?? links[0];
    for (const link of links) link.tabIndex = link === stop ? 0 : -1;
  }

  #item({ thread_id: id, title, status, updated }) {
    const item = kept(this.#items, id, () => make("li", make("a", make("span.name"), make("span"))));
    const [link, badge] = [item.firstChild, BADGES[status]];
    const [name, mark] = link.children;
    link.href = addressOf(id, this.#search);
    link.ariaCurrent = id === this.#current ? "page" : null;
    name.textContent = name.title = title || words.untitled;
    mark.className = badge ? `badge ${badge}` : "when";
    mark.textContent = badge ? words[badge] : when(updated);
    return item;
  }
}

function moveByArrows(event) {
  const item = event.target.closest("li");
  const next = { ArrowDown: item?.nextElementSibling, ArrowUp: item?.previousElementSibling }[event.key]?.firstElementChild;
  if (!next) return;
  event.preventDefault();
  if (event.target.href) event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}
