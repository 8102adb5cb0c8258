// On a narrow screen the sidebar is a drawer, which holds the focus while it is open.

import { byId } from "./dom.js";

const main = document.querySelector("main");

export function showDrawer(isWanted) {
  const isOpen = isWanted && byId("menu").checkVisibility();
  if (isOpen === main.inert) return;
  document.body.classList.toggle("menu-open", isOpen);
  byId("menu").ariaExpanded = main.inert = byId("skip").inert = isOpen;
  byId(isOpen ? "new" : "menu").focus();
}

export function setUpDrawer() {
  document.addEventListener("click", ({ target }) => {
    if (target.closest("#menu")) showDrawer(true);
    else if (target.closest("a") || !target.closest("#sidebar, dialog")) showDrawer(false);
  });
  addEventListener("resize", () => showDrawer(main.inert));
  byId("sidebar").addEventListener("keydown", (event) => {
    const [from, to] = event.shiftKey ? ["new", "theme"] : ["theme", "new"];
    if (!main.inert || event.key !== "Tab" || event.target.id !== from) return;
    event.preventDefault();
    byId(to).focus();
  });
}
