// The selected thread's steps. A prompt is large, so it is fetched only when it is opened.

import { cloneTemplate, queryAll, queryOne } from "./dom.js";
import { selection, updateSelection } from "./selection.js";

const pane = queryOne("#inspector");
const list = queryOne(".steps", pane);
const toggleButton = queryOne("#toggle-inspector");

/** `steps` is null while the inspector is closed. */
export function renderInspector(steps) {
  pane.hidden = !steps;
  toggleButton.ariaPressed = String(Boolean(steps));
  // A step never changes, so its element is kept, and with it what is expanded or selected.
  const keys = new Set((steps ?? []).map(getStepKey));
  [...list.children].filter((element) => !keys.has(element.dataset.key)).forEach((element) => element.remove());
  steps?.forEach((step, index) => {
    const element = list.children[index] ?? null;
    if (element?.dataset.key !== getStepKey(step)) list.insertBefore(createStep(step), element);
  });
}

/** Ids start again after a restart of the playground. */
const getStepKey = (step) => `${step.id}:${step.started_at}`;

function createStep(step) {
  const element = cloneTemplate("#step");
  Object.assign(element.dataset, { key: getStepKey(step), status: step.status });
  element.open = step.status === "error";
  queryOne("summary b", element).textContent = step.kind === "model" ? `Model ${step.name}` : step.name;
  queryOne("summary span", element).textContent = formatMetrics(step);
  for (const section of queryAll("[data-field]", element)) {
    queryOne("pre", section).textContent = step[section.dataset.field];
    section.hidden = !step[section.dataset.field];
  }
  const prompt = queryOne(".prompt", element);
  prompt.hidden = !step.has_prompt;
  prompt.addEventListener("toggle", () => loadPrompt(step.id, queryOne("pre", prompt)), { once: true });
  return element;
}

function formatMetrics(step) {
  return [
    step.status !== "success" && step.status,
    step.agent_name,
    `${step.duration_seconds.toFixed(2)} s`,
    step.input_tokens && `${step.input_tokens} in, ${step.output_tokens} out`,
    step.cost_usd && `$${step.cost_usd.toFixed(4)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

async function loadPrompt(stepId, output) {
  const response = await fetch(`/prompts/${stepId}`).catch(() => null);
  output.textContent = response?.ok ? await response.text() : "The playground is not running.";
}

toggleButton.onclick = () => updateSelection({ is_inspecting: !selection.is_inspecting }, { replace: true });
queryOne("header button", pane).onclick = toggleButton.onclick;
