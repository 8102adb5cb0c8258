// Every request that waits, in any thread, and the browser's notification of a new one.

import { byId, kept, make, revealed, setChildren } from "./dom.js";
import { addressOf } from "./threads.js";
import { age, deadlineText, words } from "./words.js";

const ROWS_AT_A_TIME = 100;
const OPTED_IN = "pawl.notify";

export class Inbox {
  #requests;
  #items = new Map();
  #limit = ROWS_AT_A_TIME;
  #more = make("li", make("button.quiet", { onclick: () => this.#draw((this.#limit += ROWS_AT_A_TIME)) }, words.more));

  constructor() {
    byId("show-inbox").onclick = () => {
      this.#draw();
      byId("notify").checked = isOptedIn();
      byId("inbox").showModal();
    };
    byId("requests").onclick = ({ target }) => target.closest("a") && byId("inbox").close();
    byId("notify").parentNode.hidden = !window.Notification;
    byId("notify").onchange = async ({ target: box }) => {
      const isRefused = box.checked && (await Notification.requestPermission()) !== "granted";
      byId("notify-refused").hidden = !isRefused;
      box.checked &&= !isRefused;
      localStorage.setItem(OPTED_IN, box.checked);
    };
  }

  /** `requests` is undefined where the server has no inbox. */
  update(requests, openThread) {
    byId("show-inbox").hidden = !requests;
    if (!requests) return;
    Object.assign(byId("waiting"), { textContent: requests.length, hidden: !requests.length });
    // What waited before the page opened is no news, and nor is a card that the person is looking at.
    const known = new Set((this.#requests ?? requests).map(({ id }) => id));
    const isInSight = ({ thread_id }) => thread_id === openThread && document.hasFocus();
    this.#requests = requests;
    if (byId("inbox").open) this.#draw();
    if (isOptedIn()) requests.filter((request) => !known.has(request.id) && !isInSight(request)).forEach(announce);
  }

  #draw(limit = this.#limit) {
    const items = this.#requests.slice(0, limit).map((request) => {
      const item = kept(this.#items, request.id, () => itemFor(request));
      item.querySelector(".name").textContent = request.title || words.untitled;
      item.querySelector(".when").textContent = age(request.created);
      return item;
    });
    const nothing = !items.length && make("li.nothing", words.nothingWaits);
    setChildren(byId("requests"), [...items, nothing, this.#requests.length > limit && this.#more]);
  }
}

function itemFor({ thread_id, tool, preview, deadline }) {
  const link = make("a", { href: addressOf(thread_id) }, make("span.name"), make("code", revealed(tool)), make("span.when"));
  return make("li", link, make("pre.preview", revealed(preview)), deadline && make("div.deadline", deadlineText(deadline)));
}

const isOptedIn = () => localStorage.getItem(OPTED_IN) === "true" && window.Notification?.permission === "granted";

/** It may show on a locked screen, so it leaves out the arguments. The tag makes one of several tabs' notifications. */
function announce({ id, thread_id, tool, title }) {
  const notification = new Notification(`Pawl: ${words.paused}`, { body: `${tool} · ${title}`, tag: id });
  notification.onclick = () => {
    location.hash = addressOf(thread_id);
    window.focus();
    notification.close();
  };
}
