// Language and theme: the browser's own, until the person chooses.

import { byId } from "./dom.js";
import { language, words } from "./words.js";

export function applyLanguage() {
  document.documentElement.lang = language;
  for (const [name, property] of Object.entries({ text: "textContent", label: "ariaLabel", placeholder: "placeholder" })) {
    for (const node of document.querySelectorAll(`[data-${name}]`)) node[property] = words[node.dataset[name]];
  }
  byId("language").onclick = () => {
    localStorage.setItem("pawl.language", language === "en" ? "zh" : "en");
    location.reload();
  };
}

export function applyTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const theme = localStorage.getItem("pawl.theme") ?? (system.matches ? "dark" : "light");
  const other = theme === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = theme;
  system.onchange = applyTheme;
  byId("theme").textContent = words[other];
  byId("theme").onclick = () => {
    localStorage.setItem("pawl.theme", other);
    applyTheme();
  };
}
