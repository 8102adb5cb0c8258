// Starts the page, and keeps it in step with the address, the server and the other tabs.

import { setUpActions } from "./actions.js";
import * as api from "./api.js";
import { loadDraft, moveDraftTo, setUpComposer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { byId, sleep } from "./dom.js";
import { setUpDrawer, showDrawer } from "./drawer.js";
import { Inbox } from "./inbox.js";
import { applyLanguage, applyTheme } from "./preferences.js";
import { clearProblem, serverAnswered, showProblem, showRetrying } from "./problem.js";
import { followEnd, setUpScrolling } from "./scrolling.js";
import { addressOf, ThreadList } from "./threads.js";
import { takeTokenFromAddress } from "./token.js";
import { showTrace } from "./trace.js";
import { words } from "./words.js";

const POLL_MS = 2000;

const list = new ThreadList(sync);
const inbox = new Inbox();
const otherTabs = new BroadcastChannel("pawl");
let conversation;
let hasAdditions;
let [syncing, queued] = [Promise.resolve(), null];

const host = {
  rowOf: (id) => list.rowOf(id),
  created(id) {
    history.replaceState(null, "", addressOf(id));
    moveDraftTo(id);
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
  const opened = conversation;
  try {
    await list.refresh();
    serverAnswered();
    drawHeader();
    // The list was asked about the thread that was open then. Another sync is queued for the new one.
    if (opened === conversation) await conversation.sync();
    // A server that lists a thread's open calls also has its trace, and this is far cheaper to ask.
    if (conversation.id) hasAdditions ??= Boolean(await api.openCalls(conversation.id));
    drawHeader();
    inbox.update(list.requests, conversation.id);
  } catch (error) {
    if (opened !== conversation) return;
    if (error.status === 404 && conversation.id) {
      history.replaceState(null, "", location.pathname);
      openAddress();
    }
    showRetrying(error);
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
  // A server with an inbox also has the routes behind this menu.
  byId("show-actions").hidden = !conversation.id || !list.requests;
}

function openAddress() {
  takeTokenFromAddress();
  const fields = new URLSearchParams(location.hash.slice(1));
  const id = fields.get("thread");
  conversation?.close();
  conversation = new Conversation(id, host, fields.get("find"));
  followEnd();
  clearProblem();
  list.select(id);
  loadDraft(id);
  drawHeader();
  return sync();
}

function setUpControls() {
  byId("show-trace").onclick = async () => {
    hasAdditions = await showTrace(conversation.id).catch((error) => showProblem(error) ?? true);
    drawHeader();
  };
  byId("skip").onclick = () => byId("message").focus();
  document.addEventListener("keydown", (event) => {
    if (event.isComposing || document.querySelector("dialog[open]")) return;
    if (event.key === "k" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      showDrawer(true);
      byId("search").focus();
    } else if (event.key === "Escape") {
      if (event.target.closest("#composer") && !byId("stop").hidden) byId("stop").click();
      showDrawer(false);
    }
  });
}

applyLanguage();
applyTheme();
setUpComposer(() => conversation);
setUpControls();
setUpActions(() => conversation, host.changed);
setUpDrawer();
setUpScrolling();
onhashchange = openAddress;
otherTabs.onmessage = sync;
document.onvisibilitychange = () => document.hidden || sync();
await openAddress();
for (;;) {
  // A hidden tab still counts waiting threads in its title, but seldom.
  await sleep(document.hidden ? 5 * POLL_MS : POLL_MS);
  await sync();
}
