// A pane's message box, with its suggested prompts. Each user, tab and thread has its own draft.

import { postAction } from "./connection.js";
import { cloneTemplate, createButton, queryOne, renderList } from "./dom.js";
import { scrollToBottom } from "./messages.js";
import { isSelected, onSelectionChange, updateSelection } from "./selection.js";

// Session storage keeps a draft's text through a reload, but cannot hold its files.
const draftsByKey = new Map();

const getDraftKey = ({ user, tab, thread_ts: threadTs }) => `draft ${user} ${tab} ${threadTs}`;

function loadDraft(destination) {
  const key = getDraftKey(destination);
  return draftsByKey.get(key) ?? { text: sessionStorage.getItem(key) ?? "", files: [] };
}

function saveDraft(destination, draft) {
  const key = getDraftKey(destination);
  draftsByKey.set(key, draft);
  sessionStorage.setItem(key, draft.text);
}

export class Composer {
  #pane;
  #form = cloneTemplate("#composer");
  #textarea = queryOne("textarea", this.#form);
  #getDestination;

  /** `getDestination` returns the selection that a message from this pane is sent to. */
  constructor(pane, getDestination) {
    this.#pane = pane;
    this.#getDestination = getDestination;
    pane.append(this.#form);

    const fileInput = queryOne("input", this.#form);
    queryOne(".attach", this.#form).onclick = () => fileInput.click();
    fileInput.onchange = () => {
      this.#updateDraft({ files: [...loadDraft(getDestination()).files, ...fileInput.files] });
      fileInput.value = "";
      this.#textarea.focus();
    };
    this.#textarea.oninput = () => this.#updateDraft({ text: this.#textarea.value });
    this.#textarea.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.#form.requestSubmit();
    };
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      this.#sendDraft();
    };
    onSelectionChange(() => this.#renderDraft());
    this.#renderDraft();
  }

  render({ placeholder, prompts }) {
    this.#textarea.placeholder = placeholder;
    renderList(queryOne(".prompts", this.#form), prompts, (text) =>
      createButton(text, () => this.#sendMessage(this.#getDestination(), { text, files: [] })),
    );
  }

  #updateDraft(changes) {
    const destination = this.#getDestination();
    saveDraft(destination, { ...loadDraft(destination), ...changes });
    this.#renderDraft();
  }

  #renderDraft() {
    const { text, files } = loadDraft(this.#getDestination());
    if (this.#textarea.value !== text) this.#textarea.value = text;
    const buttons = files.map((file, index) =>
      createButton(file.name, () => this.#updateDraft({ files: files.toSpliced(index, 1) }), {
        ariaLabel: `Remove ${file.name}`,
      }),
    );
    queryOne(".attachments", this.#form).replaceChildren(...buttons);
  }

  async #sendDraft() {
    const destination = this.#getDestination();
    const draft = loadDraft(destination);
    if (!draft.text.trim() && !draft.files.length) return;
    this.#updateDraft({ text: "", files: [] });
    if (await this.#sendMessage(destination, draft)) return;
    const newerDraft = loadDraft(destination);
    saveDraft(destination, {
      text: [draft.text, newerDraft.text].filter(Boolean).join("\n"),
      files: [...draft.files, ...newerDraft.files],
    });
    this.#renderDraft();
  }

  async #sendMessage(destination, { text, files }) {
    const uploadStatus = queryOne(".upload-status", this.#form);
    uploadStatus.hidden = !files.length;
    const result = await postAction("send_message", { selection: destination, text }, files);
    uploadStatus.hidden = true;
    // The user may have navigated away during the request.
    if (result && isSelected({ user: destination.user, tab: destination.tab })) {
      updateSelection(result);
      scrollToBottom(this.#pane);
    }
    return result;
  }
}
