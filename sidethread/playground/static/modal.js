// The modal that the bot opened for the selected user.

import { postAction } from "./connection.js";
import { queryAll, queryOne, renderIfChanged } from "./dom.js";

const dialog = queryOne("dialog");
const closeButton = queryOne("footer [type=button]", dialog);
const submitButton = queryOne("footer [type=submit]", dialog);

export function renderModal(modal) {
  renderIfChanged(dialog, modal, () => {
    if (!modal) return dialog.close();
    queryOne("h2", dialog).textContent = modal.title;
    queryOne(".fields", dialog).innerHTML = modal.html;
    closeButton.textContent = modal.close;
    submitButton.textContent = modal.submit;
    submitButton.hidden = !modal.submit;
    dialog.showModal();
  });
}

async function submitModal(event) {
  event.preventDefault();
  const fields = queryAll("input, textarea", dialog);
  const values = Object.fromEntries(fields.map(({ name, value }) => [name, value]));
  submitButton.disabled = true; // This also blocks a second Enter.
  const result = await postAction("submit_modal", { values });
  submitButton.disabled = false;
  for (const field of fields) {
    queryOne(".error", field.closest(".input")).textContent = result?.errors[field.name] ?? "";
  }
}

closeButton.onclick = dialog.oncancel = () => postAction("close_modal");
queryOne("form", dialog).onsubmit = submitModal;
