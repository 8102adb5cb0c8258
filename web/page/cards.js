// A pause, as one card for each request: an approval, a question, or a call whose outcome is unknown.

import { argumentList, asText } from "./calls.js";
import { keepDraft, make, revealed, submitOnEnter } from "./dom.js";
import { translatedReason, words } from "./words.js";

/** `resume` is given the answer, keyed by interrupt id, and resolves to whether the server took it. */
export function cardsFor(thread, { id, value }, resume) {
  const requests = value?.action_requests ?? [];
  const answer = (decisionAt) => resume({ [id]: { decisions: requests.map((_, at) => decisionAt(at)) } });
  const cards = requests.map((request, at) => {
    const decide = (decision) => answer((other) => (other === at ? decision : { type: "later" }));
    return new Card(thread, request, value.review_configs[at].allowed_decisions, decide).node;
  });
  const arePlain = requests.length > 1 && requests.every((request) => !request.kind);
  const approveAll = arePlain && button(words.approveAll, () => answer(() => ({ type: "approve" })));
  return make("fieldset.pause", cards, approveAll);
}

function button(label, act, style = "") {
  // The second half of a double click could land on the next request.
  return make(`button${style}`, { type: "button", onclick: (event) => event.detail < 2 && act() }, label);
}

function preview(text) {
  if (!text.startsWith("--- ")) return make("pre.preview", { tabIndex: 0 }, revealed(text));
  const style = (line, at) => (at < 2 ? ".place" : ({ "+": ".added", "-": ".removed", "@": ".place" }[line[0]] ?? ""));
  const lines = text.replace(/\n$/, "").split("\n");
  return make("pre.preview.diff", { tabIndex: 0 }, lines.map((line, at) => make(`span${style(line, at)}`, revealed(line))));
}

class Card {
  #controls = make("div");
  #drafts = [];
  #key;
  #request;
  #allowed;
  #decide;

  constructor(thread, request, allowed, decide) {
    // A request that is put off comes back in another interrupt, so its drafts go by what it asks.
    this.#key = `pawl.card.${thread}.${request.name}.${JSON.stringify(request.args).slice(0, 500)}`;
    [this.#request, this.#allowed, this.#decide] = [request, allowed, decide];
    const kind = request.kind ?? "approval";
    const title = make("h2", words[kind], kind !== "question" && make("code", revealed(request.name)));
    this.node = make(`section.card.${kind}`, { ariaLabel: words[kind] }, title, this.#explanation(), this.#controls);
    this.#show(kind === "question" ? "respond" : sessionStorage.getItem(this.#key));
  }

  #explanation() {
    const { kind, args, description = "" } = this.#request;
    if (kind === "question") return [make("p", revealed(description))];
    const [, why, shown] = description.match(/^(.*?)(?:\n\n(.*))?$/s);
    const details = shown
      ? [preview(shown), make("details.aside", make("summary", words.arguments), argumentList(args))]
      : [argumentList(args)];
    return [make("p", revealed(translatedReason(why))), ...details];
  }

  #show(form) {
    const forms = { edit: this.#editForm, reject: this.#rejectForm, respond: this.#answerForm };
    this.#controls.replaceChildren((forms[form] ?? this.#choices).call(this));
  }

  #switchTo(form) {
    if (form) sessionStorage.setItem(this.#key, form);
    else this.#forgetDrafts();
    this.#show(form);
    this.#controls.querySelector("textarea, button:last-child").focus();
    this.#controls.scrollIntoView({ block: "nearest" });
  }

  #forgetDrafts() {
    sessionStorage.removeItem(this.#key);
    for (const draft of this.#drafts.splice(0)) draft.forget();
  }

  async #send(decision) {
    if (await this.#decide(decision)) this.#forgetDrafts();
  }

  #choices() {
    const isUncertain = this.#request.kind === "uncertain";
    const approve = () => this.#send({ type: "approve" });
    const choices = {
      approve: isUncertain ? button(words.runAgain, approve) : button(words.approve, approve, ".primary"),
      edit: button(words.edit, () => this.#switchTo("edit")),
      reject: isUncertain
        ? button(words.leave, () => this.#send({ type: "reject" }))
        : button(words.reject, () => this.#switchTo("reject")),
    };
    return make("div.actions", this.#allowed.map((type) => choices[type]));
  }

  #field(name, properties) {
    const field = make("textarea", { rows: 1, ...properties });
    this.#drafts.push(keepDraft(field, `${this.#key}.${name}`));
    return field;
  }

  #form(fields, label, decision, other = button(words.cancel, () => this.#switchTo(null))) {
    const onsubmit = (event) => {
      event.preventDefault();
      this.#send(decision());
    };
    return make("form", { onsubmit }, fields, make("div.actions", make("button.primary", label), other));
  }

  #messageField(label, required) {
    const field = this.#field("message", { placeholder: label, ariaLabel: label, required });
    submitOnEnter(field);
    return field;
  }

  #answerForm() {
    const field = this.#messageField(words.yourAnswer, true);
    const decline = button(words.decline, () => this.#send({ type: "reject" }));
    return this.#form(field, words.answer, () => ({ type: "respond", message: field.value }), decline);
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
      JSON.parse(field.value);
      field.setCustomValidity("");
    } catch {
      field.setCustomValidity(words.notJson);
    }
  };
  field.addEventListener("input", check);
  check();
  return () => JSON.parse(field.value);
}
