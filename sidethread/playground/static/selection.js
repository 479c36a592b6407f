// The selected user, tab, thread and inspector state. It is stored in the browser's history, so Reload and Back work.

const DEFAULT_SELECTION = { user: "Ann", tab: "general", thread_ts: null, is_inspecting: false };

const listeners = [];

export let selection = history.state ?? DEFAULT_SELECTION;

export function onSelectionChange(listener) {
  listeners.push(listener);
}

export function isSelected(fields) {
  return Object.entries(fields).every(([key, value]) => selection[key] === value);
}

/** With `replace`, Back skips the current selection. */
export function updateSelection(changes, { replace = false } = {}) {
  if (isSelected(changes)) return;
  history[replace ? "replaceState" : "pushState"]({ ...selection, ...changes }, "");
  loadSelection();
}

function loadSelection() {
  selection = history.state ?? DEFAULT_SELECTION;
  listeners.forEach((listener) => listener());
}

addEventListener("popstate", loadSelection);
