// The list of threads, with its search and its badges.

import * as api from "./api.js";
import { byId, kept, make, setChildren } from "./dom.js";
import { showProblem } from "./problem.js";
import { language, words } from "./words.js";

const ROWS_AT_A_TIME = 50;
const TYPING_PAUSE_MS = 150;
const STATUSES = { interrupted: "waiting", busy: "running", error: "failed" };

function asRow({ thread_id, metadata, status, updated_at }) {
  const [title, workspace] = [metadata?.title ?? metadata?.thread_name, metadata?.workspace];
  return { thread_id, title, workspace, status: STATUSES[status], updated: updated_at };
}

function when(moment) {
  const date = new Date(moment);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(language, isToday ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}

export class ThreadList {
  #rows = [];
  #found = null;
  #limit = ROWS_AT_A_TIME;
  #items = new Map();
  #current = null;
  #more = make("li", make("button.quiet", { onclick: () => this.#showMore() }, words.more));

  constructor() {
    let timer;
    byId("search").oninput = () => {
      clearTimeout(timer);
      timer = setTimeout(() => this.#search().catch(showProblem), TYPING_PAUSE_MS);
    };
  }

  get waiting() {
    return this.#rows.filter((row) => row.status === "waiting").length;
  }

  rowOf(id) {
    return [...this.#rows, ...(this.#found ?? [])].find((row) => row.thread_id === id);
  }

  select(id) {
    this.#current = id;
    this.#draw();
  }

  async refresh() {
    this.#rows = (await api.recentThreads(this.#limit)).map(asRow);
    this.#draw();
  }

  async #search() {
    const typed = () => byId("search").value.trim().toLowerCase();
    const text = typed();
    const byTitle = () => this.#rows.filter((row) => row.title?.toLowerCase().includes(text));
    const found = text ? ((await api.searchText(text)) ?? byTitle()) : null;
    if (text !== typed()) return;
    this.#found = found;
    this.#draw();
  }

  #showMore() {
    this.#limit += ROWS_AT_A_TIME;
    this.refresh().catch(showProblem);
  }

  #draw() {
    // A search is made once, so its rows are brought up to date from the list.
    const items = (this.#found?.map((row) => this.rowOf(row.thread_id)) ?? this.#rows).map((row) => this.#item(row));
    const nothing = !items.length && make("li.nothing", this.#found ? words.noMatch : words.noThreads);
    setChildren(byId("threads"), [...items, nothing, !this.#found && this.#rows.length >= this.#limit && this.#more]);
  }

  #item({ thread_id: id, title, status, updated }) {
    const href = `#${new URLSearchParams({ thread: id })}`;
    const item = kept(this.#items, id, () => make("li", make("a", { href }, make("span.name"), make("span"))));
    const [name, mark] = item.firstChild.children;
    const hasBadge = Object.values(STATUSES).includes(status);
    item.firstChild.ariaCurrent = id === this.#current ? "page" : null;
    name.textContent = name.title = title || words.untitled;
    mark.className = hasBadge ? `badge ${status}` : "when";
    mark.textContent = hasBadge ? words[status] : when(updated);
    return item;
  }
}
