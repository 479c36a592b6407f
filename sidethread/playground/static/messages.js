// Renders the messages of a channel or thread.

import { postAction } from "./connection.js";
import { cloneTemplate, createElement, queryAll, queryOne, renderIfChanged, renderList } from "./dom.js";
import { selection, updateSelection } from "./selection.js";

const AUTO_SCROLL_THRESHOLD_PX = 80;

/** `contentKey` identifies the tab or thread. When it changes, the pane scrolls to the bottom. */
export function renderMessages(pane, contentKey, messages) {
  const list = queryOne(".messages", pane);
  const shouldScroll = list.contentKey !== contentKey || isNearBottom(list);
  list.contentKey = contentKey;
  const unusedArticles = new Map([...list.children].map((article) => [article.dataset.ts, article]));
  messages.forEach((message, index) => {
    const article = unusedArticles.get(message.ts) ?? createArticle(message);
    unusedArticles.delete(message.ts);
    renderMessage(article, message);
    if (list.children[index] !== article) list.insertBefore(article, list.children[index] ?? null);
  });
  unusedArticles.forEach((article) => article.remove());
  if (shouldScroll) scrollToBottom(pane);
}

function isNearBottom(list) {
  return list.scrollHeight - list.scrollTop - list.clientHeight < AUTO_SCROLL_THRESHOLD_PX;
}

/** Keeps the last message in view when the composer grows, a thread opens or the window shrinks. */
function keepBottomOnResize(list) {
  let wasNearBottom = true;
  list.onscroll = () => (wasNearBottom = isNearBottom(list));
  new ResizeObserver(() => wasNearBottom && (list.scrollTop = list.scrollHeight)).observe(list);
}

export function scrollToBottom(pane) {
  const list = queryOne(".messages", pane);
  list.scrollTop = list.scrollHeight;
}

function formatTimestamp(ts) {
  const date = new Date(ts * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "short" });
}

function createArticle({ ts, author, is_ephemeral: isEphemeral }) {
  const article = cloneTemplate("#message");
  Object.assign(article.dataset, { ts, author });
  queryOne(".avatar", article).textContent = author[0];
  queryOne("b", article).textContent = author;
  queryOne("time", article).textContent = formatTimestamp(ts);
  queryOne(".ephemeral-label", article).hidden = !isEphemeral;
  queryOne(".replies", article).onclick = () => updateSelection({ thread_ts: ts });
  queryOne(".mention-hint button", article).onclick = async () =>
    updateSelection((await postAction("resend_with_mention", { ts })) ?? {});
  return article;
}

function renderMessage(article, message) {
  const { html, reply_count: replyCount } = message;
  article.ariaBusy = message.is_streaming;
  article.classList.toggle("selected", replyCount !== null && message.ts === selection.thread_ts);
  queryOne(".mention-hint", article).hidden = !message.needs_mention;
  renderIfChanged(queryOne(".body", article), html, (body) => patchBlocks(body, html));
  renderList(queryOne(".files", article), message.files, ({ id, name }) =>
    createElement("a", { href: `/files/${id}`, textContent: name, download: name }),
  );
  renderList(queryOne(".reactions", article), message.reactions, (textContent) =>
    createElement("span", { textContent }),
  );
  const label = replyCount ? `${replyCount} ${replyCount > 1 ? "replies" : "reply"}` : "Reply in thread";
  renderIfChanged(queryOne(".replies", article), replyCount, (button) =>
    Object.assign(button, { hidden: replyCount === null, textContent: label }),
  );
}

/** Replaces only the blocks that changed, so that a progress update does not recreate the Cancel button. */
function patchBlocks(body, html) {
  const blocks = [...createElement("div", { innerHTML: html }).children];
  blocks.forEach((block, index) => {
    const existingBlock = body.children[index];
    if (!existingBlock) return body.append(block);
    const isCollapsed = queryOne("details:not([open])", existingBlock);
    if (isCollapsed) queryOne("details", block)?.removeAttribute("open");
    if (!existingBlock.isEqualNode(block)) existingBlock.replaceWith(block);
  });
  [...body.children].slice(blocks.length).forEach((block) => block.remove());
}

queryAll(".messages").forEach(keepBottomOnResize);
