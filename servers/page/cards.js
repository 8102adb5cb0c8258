// A pause, as one card for each request: an approval, a question, or a call whose outcome is unknown.

import { allowAlways, parseJson } from "./api.js";
import { argumentList, asText } from "./calls.js";
import { keepDraft, make, revealed, submitOnEnter } from "./dom.js";
import { deadlineText, translatedReason, words } from "./words.js";

const APPROVE = { type: "approve" };
const LATER = { type: "later" };

/**
 * `rules` has, by request id, what "always" would allow.
 * `resume` is given the answer, keyed by interrupt id, and resolves to whether the server took it.
 */
export function cardsFor(thread, { id, value }, rules, resume) {
  const cards = (value?.action_requests ?? []).map((request, at) => {
    // A request that is put off comes back in another interrupt, under the same id. Older pauses have no ids.
    const key = `pawl.card.${thread}.${request.id ?? `${id}.${at}`}`;
    const decide = (decision, { isAlways } = {}) =>
      answer(cards.map((_, other) => (other === at ? decision : LATER)), {
        prepare: isAlways && (() => allowAlways(thread, request.id)),
        showRefusal: (cause) => cards[at].showRefusal(cause),
      });
    return new Card(key, { ...request, rule: rules[request.id] }, value.review_configs[at].allowed_decisions, decide);
  });

  async function answer(decisions, how) {
    for (const card of cards) card.showRefusal("");
    if (!(await resume({ [id]: { decisions } }, how))) return;
    for (const [at, card] of cards.entries()) if (decisions[at] !== LATER) card.forgetDrafts();
  }

  function approveAll() {
    if (cards.every((card) => card.reportValidity())) answer(cards.map((card) => card.decision()));
  }

  const arePlain = cards.length > 1 && value.action_requests.every((request) => !request.kind);
  const all = arePlain && make("div.actions", button(words.approveAll, approveAll), make("span.hint", words.draftsCount));
  return make("fieldset.pause", cards.map((card) => card.node), all);
}

/** Without `act`, it submits its form. */
function button(label, act, style = "") {
  // The second half of a double click could land on whatever the first half brought up.
  const onclick = (event) => {
    if (event.detail > 1) event.preventDefault();
    else act?.();
  };
  return make(`button${style}`, { type: act ? "button" : "submit", onclick }, label);
}

function previewOf({ preview, is_diff }) {
  if (!is_diff) return make("pre.preview", { tabIndex: 0 }, revealed(preview));
  const style = (line, at) => (at < 2 ? ".place" : ({ "+": ".added", "-": ".removed", "@": ".place" }[line[0]] ?? ""));
  const lines = preview.replace(/\n$/, "").split("\n");
  return make("pre.preview.diff", { tabIndex: 0 }, lines.map((line, at) => make(`span${style(line, at)}`, revealed(line))));
}

class Card {
  #controls = make("div");
  #refusal = make("div.refusal");
  #drafts = [];
  #key;
  #request;
  #allowed;
  #decide;
  // Reads the decision from the form that is open, if one is.
  #readForm = null;

  constructor(key, request, allowed, decide) {
    [this.#key, this.#request, this.#allowed, this.#decide] = [key, request, allowed, decide];
    const kind = request.kind ?? "approval";
    const title = make("h2", words[kind], kind !== "question" && make("code", revealed(request.name)));
    const deadline = request.deadline && make("div.deadline", deadlineText(request.deadline));
    const parts = [title, ...this.#explanation(), deadline, this.#refusal, this.#controls];
    this.node = make(`section.card.${kind}`, { ariaLabel: words[kind] }, parts);
    this.node.dataset.request = request.id;
    this.#show(kind === "question" ? "respond" : sessionStorage.getItem(this.#key));
  }

  /** What the person has entered on this card, or else approval. */
  decision() {
    return this.#readForm?.() ?? APPROVE;
  }

  reportValidity() {
    return this.#controls.querySelector("form")?.reportValidity() ?? true;
  }

  showRefusal(cause) {
    this.#refusal.replaceChildren(...revealed(cause));
  }

  forgetDrafts() {
    sessionStorage.removeItem(this.#key);
    for (const draft of this.#drafts.splice(0)) draft.forget();
  }

  #explanation() {
    // An older pause has only a description, which holds the reason and the preview.
    const { kind, args, preview, description = "", reason = description } = this.#request;
    if (kind === "question") return [make("p", revealed(description))];
    const details = preview
      ? [previewOf(this.#request), make("details.aside", make("summary", words.arguments), argumentList(args))]
      : [argumentList(args)];
    return [make("p", revealed(translatedReason(reason, this.#request))), ...details];
  }

  #show(form) {
    this.#readForm = null;
    const forms = { edit: this.#editForm, reject: this.#rejectForm, respond: this.#answerForm, always: this.#alwaysForm };
    this.#controls.replaceChildren((forms[form] ?? this.#choices).call(this));
  }

  #switchTo(form) {
    if (form) sessionStorage.setItem(this.#key, form);
    else this.forgetDrafts();
    this.showRefusal("");
    this.#show(form);
    this.#controls.querySelector("textarea, button:last-child").focus();
    this.#controls.scrollIntoView({ block: "nearest" });
  }

  #choices() {
    const isUncertain = this.#request.kind === "uncertain";
    const approve = () => this.#decide(APPROVE);
    const choices = {
      approve: isUncertain ? button(words.runAgain, approve) : button(words.approve, approve, ".primary"),
      edit: button(words.edit, () => this.#switchTo("edit")),
      reject: isUncertain
        ? button(words.leave, () => this.#decide({ type: "reject" }))
        : button(words.reject, () => this.#switchTo("reject")),
    };
    const always = this.#request.rule && button(words.always, () => this.#switchTo("always"), ".quiet.always");
    return make("div.actions", always, this.#allowed.map((type) => choices[type]));
  }

  #field(name, properties) {
    const field = make("textarea", { rows: 1, ...properties });
    this.#drafts.push(keepDraft(field, `${this.#key}.${name}`));
    return field;
  }

  #form(fields, label, decision, other = button(words.cancel, () => this.#switchTo(null))) {
    this.#readForm = decision;
    const onsubmit = (event) => {
      event.preventDefault();
      this.#decide(decision());
    };
    return make("form", { onsubmit }, fields, make("div.actions", button(label, null, ".primary"), other));
  }

  #messageField(label, required) {
    const field = this.#field("message", { placeholder: label, ariaLabel: label, required });
    submitOnEnter(field);
    return field;
  }

  #answerForm() {
    const field = this.#messageField(words.yourAnswer, true);
    const decline = button(words.decline, () => this.#decide({ type: "reject" }));
    return this.#form(field, words.answer, () => ({ type: "respond", message: field.value }), decline);
  }

  /** A rule outlasts the request, so the person reads it first. */
  #alwaysForm() {
    const allow = button(words.approveAlways, () => this.#decide(APPROVE, { isAlways: true }), ".primary");
    const rule = make("div.rule", words.alwaysHint, " ", make("code", revealed(this.#request.rule ?? "")));
    return make("div", rule, make("div.actions", allow, button(words.cancel, () => this.#switchTo(null))));
  }

  #rejectForm() {
    const field = this.#messageField(words.reason, false);
    return this.#form(field, words.reject, () => ({ type: "reject", message: field.value.trim() || undefined }));
  }

  #editForm() {
    const { name, args } = this.#request;
    const editors = Object.entries(args).map(([key, value]) => {
      const field = this.#field(`args.${key}`, { defaultValue: asText(value), spellcheck: false });
      return { key, label: make("label", make("span", revealed(key)), field), read: reader(field, value) };
    });
    const edited = () => Object.fromEntries(editors.map(({ key, read }) => [key, read()]));
    const labels = editors.map(({ label }) => label);
    return this.#form(labels, words.approveEdited, () => ({ type: "edit", edited_action: { name, args: edited() } }));
  }
}

/** Reads an argument back from its field: text as it is, anything else as JSON. */
function reader(field, original) {
  if (typeof original === "string") {
    // A text area turns every line ending into \n.
    const ending = original.includes("\r\n") ? "\r\n" : "\n";
    return () => (field.value === original.replace(/\r\n?/g, "\n") ? original : field.value.replaceAll("\n", ending));
  }
  const check = () => {
    try {
      parseJson(field.value);
      field.setCustomValidity("");
    } catch {
      field.setCustomValidity(words.notJson);
    }
  };
  field.addEventListener("input", check);
  check();
  return () => parseJson(field.value);
}
