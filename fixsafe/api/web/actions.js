// Whatever changes something. Each asks first, and says so if the outcome is unknown.

import { button, replaceIsInDoubt, terms } from "./drawing.js";
import { Refusal, orderPath, post } from "./link.js";

const VERDICTS = ["not_placed", "open", "filled", "canceled", "rejected", "expired"];
const UNKNOWN = "The gateway did not answer, so the outcome is unknown. Look before you repeat this.";

function field(label, name, options = {}) {
  return element("label", "", label, Object.assign(element("input"), { name, autocomplete: "off", ...options }));
}

function ask({ title, text, fields = [], verb, tone = "danger", path }) {
  const dialog = document.getElementById("ask");
  const problem = element("p", "problem");
  const confirm = element("button", tone, verb);
  const buttons = element("div", "buttons", button("Go back", "", () => dialog.close()), confirm);
  const form = element("form", "", element("h2", "", title), element("p", "", text), ...fields, problem, buttons);
  problem.role = "alert";
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const given = [...new FormData(form)].map(([name, value]) => [name, name === "replaced" || value.trim()]);
    confirm.disabled = true;
    try {
      await post(path, Object.fromEntries(given.filter(([, value]) => value)));
      if (form.isConnected) dialog.close();
      document.dispatchEvent(new Event("acted"));
    } catch (error) {
      problem.textContent = error instanceof Refusal ? error.message : UNKNOWN;
    }
    confirm.disabled = false;
  });
  dialog.replaceChildren(form);
  dialog.showModal();
}

export function cancel(order) {
  ask({
    title: `Cancel ${order.key}?`,
    text: `${terms(order)}, on ${order.session}. It can still fill until the venue confirms.`,
    verb: "Cancel the order",
    path: `${orderPath(order)}/cancel`,
  });
}

export function resolve(order) {
  const choices = [new Option("", ""), ...VERDICTS.map((verdict) => new Option(verdict))];
  const status = Object.assign(element("select", "", ...choices), { name: "status", required: true });
  ask({
    title: `Resolve ${order.key}?`,
    text: `${terms(order)}. Check with the venue first. This records your verdict, and cancels nothing.`,
    fields: [
      element("label", "", "The order is", status),
      field("How you know", "note", { required: true }),
      field("Filled quantity, if any", "filled_qty", { inputMode: "decimal" }),
      field("Average price, if any", "avg_price", { inputMode: "decimal" }),
      field("OrderID, if any", "order_id"),
      ...(replaceIsInDoubt(order) || order.pending === "replace" ? [field("The replace took effect ", "replaced", { type: "checkbox" })] : []),
    ],
    verb: "Record the verdict",
    tone: "primary",
    path: `${orderPath(order)}/resolve`,
  });
}

export function halt() {
  ask({
    title: "Halt trading?",
    text: "No order, replace or resend leaves until you resume. Working orders stay at the venue, and cancels work.",
    fields: [field("Reason, if any", "reason")],
    verb: "Halt trading",
    path: "halt",
  });
}

export function resume() {
  ask({ title: "Resume trading?", text: "New orders will be taken and sent again.", verb: "Resume trading", tone: "primary", path: "resume" });
}

export function cancelAll() {
  ask({
    title: "Cancel all orders?",
    text: "This asks to cancel every unfinished order, on every session, whatever the search shows. Halt first to keep new ones out.",
    verb: "Cancel every order",
    path: "cancel-all",
  });
}
