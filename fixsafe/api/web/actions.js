// Whatever changes something. Each asks first if it can affect an order, and says so if the outcome is unknown.

import { show } from "./dialogs.js";
import { button, confines, counted, filled, prose, replaceIsInDoubt, size, subject, terms, when } from "./drawing.js";
import { Refusal, orderPath, post } from "./link.js";

const VERDICTS = {
  not_placed: "not_placed: the venue never got it",
  open: "open: it is working",
  filled: "filled: all of it",
  canceled: "canceled",
  rejected: "rejected",
  expired: "expired",
};
// A verdict is refused if one of these has changed since its dialog opened.
const JUDGED = ["status", "qty", "price", "stop_price", "filled_qty", "avg_price", "order_id", "resolution"];
const UNKNOWN = "The gateway did not answer, so the outcome is unknown. Look before you repeat this.";

const acted = () => document.dispatchEvent(new Event("acted"));

// `ifBlank` makes the field a required one.
function field(label, name, { choices, ifBlank, ...options } = {}) {
  const entries = Object.entries(choices ?? {}).map(([value, text]) => new Option(text, value));
  const input = choices ? element("select", "", new Option("", ""), ...entries) : element("input");
  Object.assign(input, { name, autocomplete: "off", required: Boolean(ifBlank), ...options });
  return { name, label, ifBlank, input };
}

function ask({ title, text, fields = [], verb, tone = "danger", send }) {
  const dialog = document.getElementById("ask"), place = document.getElementById("question");
  const problem = Object.assign(element("p", "problem"), { role: "alert" });
  const confirm = element("button", tone, verb);
  confirm.onclick = (click) => click.detail < 2; // a double tap must not both ask and answer
  const buttons = element("div", "buttons", button("Go back", "", () => dialog.close()), confirm);
  const lines = [text].flat().filter(Boolean).map((line) => element("p", "", prose(line)));
  const labels = fields.map(({ label, input }) => element("label", "", label, input));
  const form = element("form", "", element("h2", "", title), ...lines, ...labels, element("div", "bottom", problem, buttons));

  function complain(words, about) {
    problem.replaceChildren(prose(words));
    if (form.isConnected && !dialog.open) show(dialog); // it was closed before the answer came
    about?.input.focus();
  }

  form.noValidate = true;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (confirm.ariaDisabled) return;
    const blank = fields.find(({ ifBlank, input }) => ifBlank && !input.value.trim());
    if (blank) return complain(blank.ifBlank, blank);
    confirm.ariaDisabled = "true";
    try {
      await send(Object.fromEntries(fields.map(({ name, input }) => [name, input.value.trim()]).filter(([, value]) => value)));
      if (form.isConnected) dialog.close();
      acted();
    } catch (error) {
      // The gateway's refusal begins with its own name for the field.
      const words = error instanceof Refusal ? error.message : UNKNOWN;
      const about = fields.find(({ name }) => words.startsWith(`${name}: `));
      complain(about ? about.label.replace(", if any", "") + words.slice(about.name.length) : words, about);
    }
    confirm.ariaDisabled = null;
  });
  place.replaceChildren(form);
  show(dialog);
}

export function cancel(order) {
  ask({
    title: `Cancel ${order.key}?`,
    text: `${terms(order)}, on ${order.session}. It can still fill until the venue confirms.`,
    verb: "Cancel the order",
    send: () => post(`${orderPath(order)}/cancel`),
  });
}

export function resolve(order) {
  const hasReplace = replaceIsInDoubt(order);
  const earlier = order.status === "in_doubt" || hasReplace ? null : order.resolution;
  const kept = (name) => (name === "filled_qty" && earlier?.status === "filled" ? "" : earlier?.[name] ?? "");
  const expect = Object.fromEntries(JUDGED.map((name) => [name, order[name]]));
  expect.replace = order.replace && { key: order.replace.key, status: order.replace.status };
  const whichTerms = () => field("The venue shows", "replaced", {
    choices: { old: `the old terms: ${size(order)}`, new: `the new terms: ${size(order.replace)}` },
    ifBlank: "Choose the terms that the venue shows.",
  });
  ask({
    title: earlier ? `Correct the verdict on ${order.key}?` : `Resolve ${order.key}?`,
    text: [
      `${terms(order)}, ${filled(order)}.`,
      hasReplace ? `The replace in doubt asks for ${size(order.replace)}.` : "",
      earlier ? `The verdict was ${earlier.status}: “${earlier.note}”. The story will keep both.` : "",
      "Check with the venue first. This records your verdict, and cancels nothing.",
    ],
    fields: [
      field("The order is", "status", { choices: VERDICTS, ifBlank: "Choose what the order is." }),
      ...(hasReplace ? [whichTerms()] : []),
      field("How you know", "note", { ifBlank: "Say how you know, such as who at the venue told you." }),
      field("Filled quantity, if any", "filled_qty", { inputMode: "decimal", value: kept("filled_qty") }),
      field("Average price, if any", "avg_price", { inputMode: "decimal", value: kept("avg_price") }),
      field("OrderID, if any", "order_id", { value: kept("order_id") }),
    ],
    verb: "Record the verdict",
    tone: "primary",
    send: (given) => post(`${orderPath(order)}/resolve`, { ...given, replaced: hasReplace ? given.replaced === "new" : null, expect }),
  });
}

export function halt(token, sessions) {
  const choices = Object.fromEntries(sessions.map((name) => [name, name]));
  ask({
    title: token.sessions ? `Halt trading on ${token.sessions.join(", ")}?` : "Halt trading?",
    text: "No order, replace or resend leaves until it is resumed. Working orders stay at the venue, and cancels work.",
    fields: [field("Reason, if any", "reason"), ...(sessions.length > 1 ? [field("Only this session, if any", "session", { choices })] : [])],
    verb: "Halt trading",
    send: (given) => post("halt", given),
  });
}

export function resume(halt) {
  ask({
    title: halt.session ? `Resume trading on ${halt.session}?` : "Resume trading?",
    text: [`Halted since ${when(halt.since)}: ${halt.reason}`, "New orders will be taken and sent again, unless another halt holds them."],
    verb: "Resume trading",
    tone: "primary",
    send: () => post("resume", { session: halt.session, expect: halt }),
  });
}

// `report` is told how many cancels were asked for.
export function cancelAll(token, report) {
  ask({
    title: "Cancel all orders?",
    text: `This asks to cancel every unfinished order, ${confines(token) ? `of ${confines(token)}` : "on every session"}, whatever the filters show. Halt first to keep new ones out.`,
    verb: "Cancel every order",
    send: async () => report((await post("cancel-all")).canceling.length),
  });
}

const quote = ({ at, order, session, text }) => `${when(at)}, ${order?.key ?? session ?? subject({ text }).toLowerCase()}: ${text}`;

export function dismiss({ id }) {
  const send = () => post("alerts/dismiss", { id });
  send().then(acted, () => ask({ title: "Dismiss the alert?", text: "The gateway has not confirmed that.", verb: "Try again", tone: "primary", send }));
}

// Those on the page, and all older ones. One that comes while the dialog is open stays.
export function dismissAll(shown, total) {
  const unseen = total > shown.length ? `${counted(total - shown.length, "older one")} that this page does not show will go too.` : "";
  ask({
    title: total ? `Dismiss ${counted(total, "alert")}?` : `Dismiss these ${shown.length} alerts, and all older ones?`,
    text: [`The newest is from ${quote(shown[0])}`, unseen, "They are dismissed for everyone. No order changes, and the event stream keeps them."],
    verb: "Dismiss them",
    tone: "primary",
    send: () => post("alerts/dismiss", { id: shown[0].id, and_older: true }),
  });
}
