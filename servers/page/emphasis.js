// Emphasis begins and ends only at the edge of a word, so that `2*3`, `*.log` and `138****1234` keep their stars.
// CommonMark would drop them. Where stars could be either, they are text. `cli/emphasis.py` has the same rule.

// Chinese, Japanese and Korean put no space around a bold word, so for bold each of their characters is an edge.
const CJK = /[\u2e80-\ud7ff\uff00-\uffef]/;
const LETTER = /[\p{L}\p{N}]/u;
// Punctuation that can be inside a word, as in `src/*` or `(1+2)*3`.
const JOINER = /[!-)+-/:-@[-`{-~）]/;
const CONTEXT_CHARS = 20;

/** A markdown-it plugin. */
export function emphasisAtWordEdges({ inline }) {
  inline.State = class extends inline.State {
    scanDelims(start, canSplitWord) {
      const { length } = super.scanDelims(start, canSplitWord);
      const end = start + length;
      const before = [...this.src.slice(Math.max(start - CONTEXT_CHARS, 0), start)].reverse();
      const after = [...this.src.slice(end, Math.min(end + CONTEXT_CHARS, this.posMax))];
      const [opens, closes] = edges(before, this.src.slice(start, end), after);
      return { length, can_open: opens && !isSpace(after[0]), can_close: closes && !isSpace(before[0]) };
    }
  };
}

const isSpace = (character = " ") => /\s/.test(character);

/** Whether `marker` may open emphasis, and whether it may close it. Each side lists its characters, nearest first. */
function edges(before, marker, after) {
  const isBold = ["**", "***", "~~"].includes(marker);
  if (marker.length > 1 && !isBold) return [false, false];
  const isLetter = (character = " ") => LETTER.test(character) && !(isBold && CJK.test(character));
  const isEdge = (side) => !isLetter(side.find((character) => !JOINER.test(character)));
  const [[last = " "], [next = " "]] = [before, after];
  if (!isBold) {
    // Before other punctuation, as in `*.log`, a lone star is a wildcard.
    const opensAside = isSpace(last) && /[(["“（`]/.test(next);
    return [isEdge(before) && (isLetter(next) || opensAside), isEdge(after)];
  }
  // Bold may also end before a suffix, as in `**Pawl**'s`. `**/` is a wildcard.
  const hasSuffix = isLetter(last) && !isLetter(next);
  return [(isEdge(before) || CJK.test(next)) && next !== "/", isEdge(after) || CJK.test(last) || hasSuffix];
}
