// Starts the page, and keeps it in step with the address, the server and the other tabs.

import * as api from "./api.js";
import { loadDraft, setUpComposer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { byId } from "./dom.js";
import { applyLanguage, applyTheme } from "./preferences.js";
import { clearProblem, serverAnswered, showProblem } from "./problem.js";
import { ThreadList } from "./threads.js";
import { takeTokenFromAddress } from "./token.js";
import { showTrace } from "./trace.js";
import { words } from "./words.js";

const POLL_MS = 2000;
const NEAR_BOTTOM_PX = 60;

const list = new ThreadList();
const otherTabs = new BroadcastChannel("pawl");
let conversation;
let hasAdditions;
let [syncing, queued] = [Promise.resolve(), null];

const host = {
  rowOf: (id) => list.rowOf(id),
  created(id) {
    history.replaceState(null, "", `#thread=${id}`);
    const typedSince = byId("message").value;
    loadDraft(id);
    byId("message").value = typedSince;
    list.select(id);
  },
  changed() {
    otherTabs.postMessage("changed");
    sync();
  },
};

/** One at a time, so that an older answer is never drawn over a newer one. */
function sync() {
  queued ??= syncing = syncing.then(syncOnce);
  return queued;
}

async function syncOnce() {
  queued = null;
  try {
    await list.refresh();
    serverAnswered();
    drawHeader();
    await conversation.sync();
    // A server that lists a thread's open calls also has its trace, and this is far cheaper to ask.
    if (conversation.id) hasAdditions ??= Boolean(await api.openCalls(conversation.id));
    drawHeader();
  } catch (error) {
    if (error.status === 404 && conversation.id) {
      history.replaceState(null, "", location.pathname);
      openAddress();
    }
    showProblem(error);
  }
}

function drawHeader() {
  const title = conversation.id ? list.rowOf(conversation.id)?.title : words.newThread;
  byId("title").textContent = title ?? "";
  const workspace = list.rowOf(conversation.id)?.workspace ?? "";
  Object.assign(byId("workspace"), { textContent: workspace.split(/[\\/]/).at(-1), title: workspace });
  document.title = (list.waiting ? `(${list.waiting}) ` : "") + [conversation.id && title, "Pawl"].filter(Boolean).join(" · ");
  byId("menu").classList.toggle("has-waiting", list.waiting > 0);
  byId("show-trace").hidden = !conversation.id || !hasAdditions;
}

function openAddress() {
  takeTokenFromAddress();
  const id = new URLSearchParams(location.hash.slice(1)).get("thread");
  conversation?.close();
  conversation = new Conversation(id, host);
  clearProblem();
  list.select(id);
  loadDraft(id);
  drawHeader();
  return sync();
}

function showMenu(isOpen) {
  document.body.classList.toggle("menu-open", isOpen);
  byId("menu").ariaExpanded = isOpen;
}

function setUpControls() {
  byId("show-trace").onclick = async () => {
    hasAdditions = await showTrace(conversation.id).catch((error) => showProblem(error) ?? true);
    drawHeader();
  };
  document.addEventListener("click", ({ target }) => {
    if (target.closest("#menu")) showMenu(byId("menu").ariaExpanded !== "true");
    else if (target.closest("#sidebar a") || !target.closest("#sidebar")) showMenu(false);
  });
  document.addEventListener("keydown", (event) => {
    if (event.isComposing || document.querySelector("dialog[open]")) return;
    if (event.key === "k" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      showMenu(true);
      byId("search").focus();
    } else if (event.key === "Escape") {
      if (event.target.closest("#composer") && !byId("stop").hidden) byId("stop").click();
      showMenu(false);
    }
  });
}

/** Follows new text, unless the person has scrolled up to read. */
function stickToBottom() {
  const scroller = byId("scroller");
  let [isFollowing, lastTop] = [true, 0];
  scroller.onscroll = () => {
    const isNearBottom = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_BOTTOM_PX;
    isFollowing = isNearBottom || (isFollowing && scroller.scrollTop >= lastTop);
    lastTop = scroller.scrollTop;
  };
  scroller.addEventListener("click", ({ target }) => {
    if (target.closest("summary, .earlier")) isFollowing = false;
  });
  byId("composer").addEventListener("submit", () => (isFollowing = true));
  addEventListener("hashchange", () => (isFollowing = true));
  const observer = new ResizeObserver(() => isFollowing && scroller.scrollTo(0, scroller.scrollHeight));
  for (const node of [scroller, byId("column")]) observer.observe(node);
}

applyLanguage();
applyTheme();
setUpComposer(() => conversation);
setUpControls();
stickToBottom();
onhashchange = openAddress;
otherTabs.onmessage = sync;
document.onvisibilitychange = () => document.hidden || sync();
await openAddress();
for (;;) {
  // A hidden tab still counts waiting threads in its title, but seldom.
  await new Promise((resolve) => setTimeout(resolve, document.hidden ? 5 * POLL_MS : POLL_MS));
  await sync();
}
