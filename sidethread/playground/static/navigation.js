// The banner, the tabs, the tour, the user switch and links.

import { createButton, createElement, queryAll, queryOne, renderIfChanged, renderList, showError } from "./dom.js";
import { selection, updateSelection } from "./selection.js";

let currentView;

export function renderBanner({ title, text, is_demo: isDemo }, reload = null) {
  queryOne("#agent-banner").className = isDemo ? "demo" : "";
  queryOne("#agent-banner b").textContent = title;
  queryOne("#agent-banner span").textContent = text;
  const reloadedAt = reload && !reload.error ? new Date(reload.timestamp * 1000) : null;
  Object.assign(queryOne("#agent-banner time"), {
    dateTime: reloadedAt?.toISOString() ?? "",
    textContent: reloadedAt ? `Reloaded at ${reloadedAt.toLocaleTimeString()}.` : "",
  });
  queryOne("#load-error").hidden = !reload?.error;
  renderIfChanged(queryOne("#load-error pre"), reload, (pre) => (pre.textContent = reload?.error ?? ""));
}

export function renderNavigation(view) {
  currentView = view;
  renderList(queryOne("#tabs"), view.tabs, ({ id, title }) =>
    createButton(title, () => updateSelection({ tab: id, thread_ts: null }), { value: id }),
  );
  queryOne("#tour").hidden = !view.agent.tour_steps.length;
  renderList(queryOne("#tour ol"), view.agent.tour_steps, (textContent) => createElement("li", { textContent }));
  for (const button of queryAll("#tabs button")) button.ariaPressed = button.value === selection.tab;
  for (const button of queryAll("#users button")) button.ariaPressed = button.value === selection.user;
}

/** Opens a Slack permalink in this page, and any other link in a new browser tab. */
export function openLink(link) {
  if (!link.href.startsWith(currentView.permalink_prefix)) return window.open(link.href, "_blank", "noreferrer");
  const [, , channelId, messageId = ""] = link.pathname.split("/");
  const tab = currentView.tabs.find((tab) => tab.channel_id === channelId);
  if (!tab) return showError(`That link leads to a conversation that ${selection.user} is not in.`);
  const messageTs = messageId.replace(/^p(\d+)(\d{6})$/, "$1.$2") || null;
  updateSelection({ tab: tab.id, thread_ts: new URLSearchParams(link.search).get("thread_ts") ?? messageTs });
}

for (const button of queryAll("#users button")) {
  button.onclick = () => {
    if (button.value === selection.user) return;
    updateSelection({ user: button.value, thread_ts: selection.tab === "dm" ? null : selection.thread_ts });
  };
}
// On a phone the tour would cover the messages.
const wideScreenQuery = matchMedia("(width > 700px)");
const toggleTour = () => (queryOne("#tour").open = wideScreenQuery.matches);
wideScreenQuery.onchange = toggleTour;
toggleTour();
