// Data into elements. `element`, from timeline.js, makes every string text, never markup.

const FINAL = ["filled", "canceled", "rejected", "expired", "not_placed"];
const POSITIONS_MAX = 500;

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const when = (iso) => iso.slice(new Date().toISOString().startsWith(iso.slice(0, 10)) ? 11 : 0, 19).replace("T", " ");
export const replaceIsInDoubt = (order) => order.reason?.startsWith("a replace is in doubt");

const badge = (word, tone = word) => element("span", `badge ${tone}`, word);
const muted = (text) => element("span", "muted", text);
// As text, since a float would round it.
const amount = (text) => (text ?? "").replace(/^-?\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

export function terms(order) {
  const price = order.price ? `at ${order.price}` : "at market";
  return `${order.side} ${amount(order.qty)} ${order.symbol} ${price}${order.stop_price ? `, stop ${order.stop_price}` : ""}`;
}

export function button(label, className, act) {
  const made = element("button", className, label);
  made.type = "button";
  made.addEventListener("click", act);
  return made;
}

// Each column is [heading, class, what to show for a row].
function table(columns, rows) {
  const line = (cells) => element("tr", "", ...cells);
  const head = line(columns.map(([heading, kind]) => element("th", kind, heading)));
  const body = rows.map((row) => line(columns.map(([, kind, show]) => element("td", kind, ...[show(row) ?? ""].flat()))));
  return element("table", "grid", element("thead", "", head), element("tbody", "", ...body));
}

function status(order) {
  return [badge(order.status), ...(order.pending ? [badge(`${order.pending} pending`, "pending")] : [])];
}

function buttons(order, actions) {
  const made = element("span", "buttons");
  if (order.status === "in_doubt" || replaceIsInDoubt(order)) made.append(button("Resolve", "", () => actions.resolve(order)));
  if (!FINAL.includes(order.status) && order.pending !== "cancel") made.append(button("Cancel", "", () => actions.cancel(order)));
  return made;
}

function story(steps) {
  const rows = steps.flatMap((step) => [element("dt", "", when(step.at)), element("dd", step.level, step.text)]);
  return element("dl", "story", ...rows);
}

export function drawSessions(sessions) {
  return table([
    ["Session", "", (one) => element("strong", "", one.name)],
    ["State", "", (one) => badge(one.state)],
    ["Next out", "number", (one) => String(one.next_out)],
    ["Next in", "number", (one) => String(one.next_in)],
    ["Reason", "prose muted", (one) => one.reason],
  ], sessions);
}

export function drawPositions(positions) {
  if (!positions.length) return muted("Nothing has filled yet.");
  const doubts = (one) => [["+", one.in_doubt_buy_qty], ["-", one.in_doubt_sell_qty]]
    .filter(([, qty]) => Number(qty)).map(([sign, qty]) => badge(sign + amount(qty), "in_doubt"));
  const drawn = table([
    ["Session", "", (one) => one.session],
    ["Account", "", (one) => one.account],
    ["Symbol", "", (one) => [element("strong", "", one.symbol), " ", muted(Object.values(one.instrument ?? {}).join(" "))]],
    ["Net", "number", (one) => amount(one.net_qty)],
    ["In doubt", "number", doubts],
  ], positions.slice(0, POSITIONS_MAX));
  const rest = positions.length - POSITIONS_MAX;
  return element("div", "", drawn, rest > 0 ? muted(`And ${rest} more: see \`fixsafe positions\`.`) : "");
}

export function drawDoubts({ doubts, total }, actions) {
  const advice = total > doubts.length ? `These are the oldest ${doubts.length}. ` : "";
  const title = element("h2", "", `${counted(total, "order")} in doubt `, muted(`${advice}Do not place one again under a new key.`));
  const cards = doubts.map(({ order, since, evidence }) => {
    const key = button(order.key, "key", () => actions.open(order));
    const where = muted(`on ${order.session}, in doubt since ${when(since)}`);
    const headline = element("div", "headline", key, element("strong", "", terms(order)), where, buttons(order, actions));
    const isTold = evidence.at(-1)?.text.endsWith(order.reason);
    return element("article", "doubt", headline, element("p", "", isTold ? "" : order.reason), story(evidence));
  });
  return element("div", "", title, ...cards);
}

export function drawBlotter(orders, actions) {
  return table([
    ["Time", "muted", (order) => when(order.created_at)],
    ["Key", "", (order) => button(order.key, "key", () => actions.open(order))],
    ["Session", "", (order) => order.session],
    ["Side", "", (order) => element("span", `side ${order.side}`, order.side)],
    ["Symbol", "", (order) => element("strong", "", order.symbol)],
    ["Qty", "number", (order) => amount(order.qty)],
    ["Price", "number", (order) => order.price ?? muted(order.type)],
    ["Filled", "number", (order) => amount(order.filled_qty)],
    ["Average", "number", (order) => order.avg_price],
    ["Status", "", status],
    ["ClOrdID", "muted", (order) => order.cl_ord_id],
    ["", "", (order) => buttons(order, actions)],
  ], orders);
}

export function drawOrder({ order, steps, messages }, actions) {
  const tools = buttons(order, actions);
  tools.append(button("Close", "", actions.close));
  const filled = `filled ${amount(order.filled_qty)}${order.avg_price ? ` at ${order.avg_price}` : ""}`;
  const names = { session: order.session, account: order.account, ClOrdID: order.cl_ord_id, OrderID: order.order_id };
  return element("div", "",
    element("div", "headline", element("h2", "", order.key), ...status(order), tools),
    element("p", "", element("strong", "", terms(order)), `, ${order.tif}; ${filled}`),
    element("p", "muted", Object.entries(names).filter(([, value]) => value).map((pair) => pair.join(" ")).join(", ")),
    element("p", "", order.reason ?? ""),
    element("h3", "", "Messages"),
    messages.length ? drawTimeline(messages) : muted("The store holds no message of this order."),
    element("h3", "", "Story"),
    story(steps),
  );
}
