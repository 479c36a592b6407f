// Receives the selected view from the server, and posts the user's actions.

import { showError } from "./dom.js";
import { isSelected, onSelectionChange, selection, updateSelection } from "./selection.js";

const RECONNECT_DELAY_MS = 1000;

let socket;

export function connectSocket(handlers) {
  socket = new WebSocket(`ws://${location.host}/updates`);
  socket.onopen = sendSelection;
  socket.onmessage = (frame) => {
    const view = JSON.parse(frame.data);
    if (!isSelected(view.selection)) return;
    if (view.redirect) updateSelection(view.redirect, { replace: true });
    else handlers.onView(view);
  };
  socket.onclose = () => {
    handlers.onDisconnect();
    setTimeout(connectSocket, RECONNECT_DELAY_MS, handlers);
  };
}

/** Returns the response's JSON. On failure, shows the error and returns null. */
export async function postAction(name, parameters = {}, files = []) {
  const json = JSON.stringify({ selection, ...parameters });
  const body = files.length ? buildMultipartBody(json, files) : json;
  const response = await fetch(`/actions/${name}`, { method: "POST", body }).catch(() => null);
  if (response?.ok) return response.json();
  const causes = files.length ? "A file cannot be read, or the playground" : "The playground";
  showError(response ? await response.text() : `${causes} is not running.`);
  return null;
}

function buildMultipartBody(json, files) {
  const body = new FormData();
  body.append("action", json);
  files.forEach((file) => body.append("files", file));
  return body;
}

function sendSelection() {
  if (socket.readyState !== WebSocket.OPEN) return;
  socket.send(JSON.stringify(selection));
  if (selection.tab === "home") postAction("open_home");
}

onSelectionChange(sendSelection);
