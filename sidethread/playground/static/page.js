// The entry point: renders each view that the server pushes into the page's panes.

import { Composer } from "./composer.js";
import { connectSocket, postAction } from "./connection.js";
import { queryOne, renderIfChanged } from "./dom.js";
import { renderInspector } from "./inspector.js";
import { renderMessages } from "./messages.js";
import { renderModal } from "./modal.js";
import { openLink, renderBanner, renderNavigation } from "./navigation.js";
import { selection, updateSelection } from "./selection.js";

const channelPane = queryOne("main");
const threadPane = queryOne("aside");
const homeTab = queryOne("#home");
const channelComposer = new Composer(channelPane, () => ({ ...selection, thread_ts: null }));
const threadComposer = new Composer(threadPane, () => selection);

function renderView(view) {
  renderBanner(view.agent, view.reload);
  renderNavigation(view);
  renderChannel(view);
  renderThread(view);
  renderInspector(view.steps);
  renderModal(view.modal);
}

function renderChannel({ agent, tabs, messages, home_html: homeHtml }) {
  const isHome = selection.tab === "home";
  const isDm = selection.tab === "dm";
  const list = queryOne(".messages", channelPane);
  queryOne("h2", channelPane).textContent = tabs.find((tab) => tab.id === selection.tab).title;
  homeTab.hidden = !isHome;
  list.hidden = queryOne(".composer", channelPane).hidden = isHome;
  list.dataset.empty = isDm ? "Here the bot needs no mention." : "Mention @Sidethread to start a conversation.";
  renderIfChanged(homeTab, homeHtml, () => (homeTab.innerHTML = homeHtml));
  channelComposer.render({
    placeholder: isDm ? "Message Sidethread" : "Mention @Sidethread, or type /tasks",
    prompts: (agent.prompts.channel ?? []).map((prompt) =>
      isDm || prompt.startsWith("/") ? prompt : `@Sidethread ${prompt}`,
    ),
  });
  renderMessages(channelPane, selection.tab, messages);
}

function renderThread({ agent, thread }) {
  threadPane.hidden = !thread;
  if (!thread) return;
  queryOne("h2", threadPane).textContent = thread.title;
  queryOne("#agent-status").hidden = !thread.is_processing;
  threadComposer.render({ placeholder: "Reply…", prompts: agent.prompts[thread.kind] ?? [] });
  renderMessages(threadPane, selection.thread_ts, thread.messages);
}

/** Handles the links and buttons in the HTML that the server renders. */
function handleBlockClick(event) {
  const target = event.target.closest("a:not([download]), button[data-action]");
  if (!target) return;
  event.preventDefault();
  if (target.matches("a")) return openLink(target);
  const { action, value } = target.dataset;
  postAction("click_button", { ts: target.closest("article")?.dataset.ts, action_id: action, value });
}

/** The second click would repeat the action, or hit another button after the layout has changed. */
function ignoreDoubleClick(event) {
  if (event.detail < 2 || !event.target.closest("a, button")) return;
  event.preventDefault();
  event.stopPropagation();
}

document.addEventListener("click", ignoreDoubleClick, { capture: true });
document.addEventListener("click", handleBlockClick);
queryOne("#close-thread").onclick = () => updateSelection({ thread_ts: null });
queryOne("#agent-status button").onclick = () => postAction("stop_agent");
connectSocket({
  onView: renderView,
  onDisconnect: () =>
    renderBanner({ title: "Stopped", text: "The playground is not running. This page reconnects when it is." }),
});
