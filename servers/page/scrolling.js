// The view follows new text, unless the person has scrolled up to read.

import { byId } from "./dom.js";

const NEAR_BOTTOM_PX = 60;
const scroller = byId("scroller");
let [isFollowing, lastTop, lastHeight] = [true, 0, 0];

export function followEnd() {
  isFollowing = true;
  keepUp();
}

export function scrollToNode(node) {
  isFollowing = false;
  node.scrollIntoView({ block: "start" });
}

function keepUp() {
  if (isFollowing) scroller.scrollTo(0, scroller.scrollHeight);
  [lastTop, lastHeight] = [scroller.scrollTop, scroller.clientHeight];
}

export function setUpScrolling() {
  scroller.onscroll = () => {
    const isNearBottom = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_BOTTOM_PX;
    // The browser also scrolls up by itself, when the message box shrinks or the keyboard goes.
    const hasScrolledUp = scroller.scrollTop < lastTop && scroller.clientHeight === lastHeight;
    isFollowing = isNearBottom || (isFollowing && !hasScrolledUp);
    lastTop = scroller.scrollTop;
  };
  scroller.addEventListener("click", ({ target }) => {
    if (target.closest("summary, .earlier")) isFollowing = false;
  });
  const observer = new ResizeObserver(keepUp);
  for (const node of [scroller, byId("column")]) observer.observe(node);
}
