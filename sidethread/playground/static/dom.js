// DOM utilities. Only HTML escaped by block_renderer.py is ever assigned to innerHTML.

const ERROR_DISPLAY_MS = 6000;

let errorTimer;

export const queryOne = (selector, root = document) => root.querySelector(selector);
export const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
export const cloneTemplate = (selector) => queryOne(selector).content.firstElementChild.cloneNode(true);
export const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
export const createButton = (textContent, onclick, properties) =>
  createElement("button", { type: "button", textContent, onclick, ...properties });

/** Calls `render(element)` only if `data` changed, so that no click or text selection is lost. */
export function renderIfChanged(element, data, render) {
  const key = JSON.stringify(data);
  if (element.renderedKey !== key) render(element);
  element.renderedKey = key;
}

/** Replaces the children of `element` with `items.map(createChild)`, if `items` changed. */
export function renderList(element, items, createChild) {
  renderIfChanged(element, items, () => element.replaceChildren(...items.map(createChild)));
}

/** The toast is a popover, so that it is also visible above a modal. */
export function showError(text) {
  const toast = Object.assign(queryOne("#error-toast"), { textContent: text });
  toast.togglePopover(false);
  toast.togglePopover(true);
  clearTimeout(errorTimer);
  errorTimer = setTimeout(() => toast.togglePopover(false), ERROR_DISPLAY_MS);
}
