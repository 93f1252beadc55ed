// Data into elements. `element`, from timeline.js, makes every string text, never markup.

const FINAL = ["filled", "canceled", "rejected", "expired", "not_placed"];
const SYMBOL_SFX = 65;
const POSITIONS_MAX = 500;
const FILLS_MAX = 100;
const WORKING_MAX = 10;
const FEW_DOUBTS = 3; // the oldest show their reason
const LONG_LIFE = 50; // messages or steps
const LABEL = ["Label", "name label", (one) => one.label]; // a column that is left out while it is empty

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const today = () => new Date().toISOString().slice(0, 10);
export const when = (iso) => iso.slice(iso.startsWith(today()) ? 11 : 0, 19).replace("T", " ");
export const replaceIsInDoubt = (order) => order.replace?.status === "in_doubt";

const badge = (word, tone = word) => element("span", `badge ${tone}`, word);
// The gateway puts commands between backticks.
export const prose = (text) => element("bdi", "", ...text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? element("code", "", part) : part)));
const paragraph = (text, className = "") => element("p", className, text ? prose(text) : "");
const muted = (text) => element("span", "muted", text);
// As text, since a float would round it.
const amount = (text) => (text ?? "").replace(/^-?\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
// An average may never end.
const shortened = (text) => text.replace(/(\.\d{8})\d*[1-9]\d*$/, "$1…");
const joined = (parts, separator = ", ") => parts.filter(Boolean).join(separator);

// A redraw knows the element again by this id.
function keyed(id, made) {
  made.dataset.id = id;
  return made;
}

// Of an order or a position: what sets it apart from others in its symbol.
function contract({ instrument, suffix, tags }) {
  return joined([suffix ?? tags?.find(([tag]) => tag === SYMBOL_SFX)?.[1], ...Object.values(instrument ?? {})], " ");
}

const ownType = ({ type, like }) => like && like.type !== type && type;
const prices = (one) => joined([ownType(one), one.price ?? (!ownType(one) && "market"), one.stop_price && `stop ${one.stop_price}`]);
export const size = (terms) => `${amount(terms.qty)} at ${prices(terms)}`;
export const terms = (order) => `${order.side} ${amount(order.qty)} ${joined([order.symbol, contract(order)], " ")} at ${prices(order)}`;
export const filled = (order) => `filled ${amount(order.filled_qty)}${order.avg_price ? ` at ${order.avg_price}` : ""}`;

// It is never `disabled`, which would take focus away from it.
export function button(label, className, act) {
  const made = Object.assign(element("button", className, label), { type: "button", onclick: act || null });
  made.ariaDisabled = act ? null : "true";
  return keyed(label, made);
}

// Each column is [heading, class, what to show for a row]. On a narrow screen, a row is a card.
function table(wanted, rows, idOf) {
  const columns = wanted.filter((column) => column !== LABEL || rows.some((row) => row.label));
  const head = element("tr", "", ...columns.map(([heading, kind]) => element("th", kind, heading)));
  const cells = (row) => columns.map(([, kind, show]) => element("td", kind, ...[show(row) ?? ""].flat()));
  const body = rows.map((row) => keyed(idOf(row), element("tr", "", ...cells(row))));
  return element("table", "grid", element("thead", "", head), element("tbody", "", ...body));
}

const key = (order, actions) => button(order.key, "key", () => actions.open(order));
const symbol = (one) => [element("strong", "", one.symbol), " ", muted(contract(one))];
const where = (one) => joined([one.session, one.account], " ");

const fees = (list) => joined((list ?? []).map((fee) => joined([amount(fee.amount), fee.currency, fee.kind], " ")));
const particulars = (fill) => joined([
  fill.market, fill.liquidity, fill.trade_date && `traded ${fill.trade_date}`, fill.settle_date && `settles ${fill.settle_date}`,
  ...fill.tags.map(([tag, value]) => `${tag}=${value}`),
]);

function status(order) {
  const pending = replaceIsInDoubt(order) ? "replace in doubt" : order.pending && `${order.pending} pending`;
  return element("span", "badges",
    badge(order.status),
    pending ? badge(pending, "pending") : "",
    order.reason_code === "cancel_rejected" ? badge("cancel rejected", "rejected") : "",
  );
}

function buttons(order, actions) {
  const isInDoubt = order.status === "in_doubt" || replaceIsInDoubt(order);
  const mayCancel = (!FINAL.includes(order.status) || order.replace) && order.pending !== "cancel";
  return element("span", "buttons",
    (isInDoubt || order.resolution) && actions.may("resolve") ? button(isInDoubt ? "Resolve" : "Correct", "", () => actions.resolve(order)) : "",
    mayCancel && actions.may("cancel") ? button("Cancel", "", () => actions.cancel(order)) : "",
  );
}

function replaceTerms(order) {
  const asked = order.replace;
  if (!asked?.cl_ord_id) return "";
  const newTags = (asked.tags ?? []).filter(([tag, value]) => !order.tags.some((held) => held[0] === tag && held[1] === value));
  const shown = asked.display_qty && asked.display_qty !== order.display_qty && `showing ${amount(asked.display_qty)}`;
  const wanted = joined([size({ ...order, ...asked }), shown, ...newTags.map((pair) => pair.join("="))]);
  return element("p", "", replaceIsInDoubt(order) ? "The replace in doubt asks for " : "A replace asks for ", element("strong", "", wanted), ".");
}

function story(steps) {
  const row = (step) => [element("dt", "", when(step.at)), element("dd", step.level, prose(step.text))];
  return element("dl", "story", ...steps.flatMap((step) => row(step).map((cell) => keyed(step.at, cell))));
}

// `turn` has `newer` and `older`, each null at that end.
function pager(turn, noun = "") {
  if (!turn.newer && !turn.older) return "";
  return element("div", "buttons pager", button(`Newer${noun}`, "", turn.newer), button(`Older${noun}`, "", turn.older));
}

const headline = (...parts) => element("div", "headline", ...parts);
const orderLine = (order, actions) => [key(order, actions), element("strong", "", terms(order)), status(order)];

// An alert about no order or session is a halt's or a dead-man timer's, or else the cluster's.
export const subject = ({ text }) => (/^(halted: |the dead-man timer)/.test(text) ? "Trading" : "Cluster");

export function drawAlerts({ alerts, total }, turn, actions) {
  const dismissAll = button(turn.newer ? "Dismiss these and older" : "Dismiss all", "", () => actions.dismissAll(alerts, turn.newer ? null : total));
  const title = element("h2", "", counted(total, "alert"), muted(total > alerts.length ? ` ${alerts.length} shown, newest first` : ""));
  const cards = alerts.map((alert) => {
    const about = alert.order ? orderLine(alert.order, actions) : [element("strong", "", alert.session ? `${actions.isClient(alert.session) ? "Client" : "Session"} ${alert.session}` : subject(alert))];
    const dismiss = button("Dismiss", "unasked", () => actions.dismiss(alert));
    const text = element("p", "", muted(`${when(alert.at)} `), prose(alert.text));
    const tools = alert.order ? buttons(alert.order, actions) : element("span", "buttons");
    if (actions.may("dismiss")) tools.append(dismiss);
    return keyed(alert.id, element("article", "", element("div", "", headline(...about), text), tools));
  });
  return [headline(title, element("span", "buttons", total > 1 && actions.may("dismiss") ? dismissAll : "")), ...cards, pager(turn, " alerts")].filter(Boolean);
}

// What a Cancel all has left. Those with no cancel under way come first.
export function drawCanceling({ asked, orders, next }, actions) {
  const waits = (order) => Number(order.pending === "cancel");
  const shown = [...orders].sort((one, other) => waits(one) - waits(other) || one.number - other.number).slice(0, WORKING_MAX);
  const count = `${next ? "over " : ""}${counted(orders.length, "order")} ${orders.length === 1 ? "is" : "are"}`;
  const left = `${count} still working${orders.some((order) => order.status === "in_doubt") ? " or in doubt" : ""}`;
  const title = element("h2", orders.length ? "alert" : "filled", `Cancel all: ${orders.length ? left : "no order is working"}`);
  const cards = shown.map((order) => {
    const reason = order.reason ?? (order.number > (asked.lastOrder ?? Infinity) ? "It was placed afterwards." : "");
    const about = element("div", "", headline(...orderLine(order, actions)), paragraph(reason));
    return keyed(order.number, element("article", "", about, buttons(order, actions)));
  });
  return [
    headline(title, element("span", "buttons", button("Close", "unasked", actions.endCanceling))),
    element("p", "muted", `At ${when(asked.at)}, you asked to cancel ${counted(asked.count, "order")}.`),
    ...cards,
    ...(orders.length > shown.length ? [button("List them all", "", () => actions.list("unfinished"))] : []),
  ];
}

export function drawDoubts({ doubts, total }, actions) {
  const title = element("h2", "", `${counted(total, "order")} in doubt `, muted("Do not place one again under a new key."));
  const cards = doubts.map(({ order, since, evidence }, index) => {
    const place = muted(`on ${joined([where(order), order.label && `label ${order.label}`])}, since ${when(since)}`);
    const reason = paragraph(index < FEW_DOUBTS ? order.reason : "");
    const proof = element("details", "", element("summary", "", "Evidence"), story(evidence));
    const about = headline(key(order, actions), element("strong", "", terms(order)), place);
    return keyed(order.number, element("article", "", element("div", "", about, replaceTerms(order), reason, proof), buttons(order, actions)));
  });
  const rest = button("List them all", "", () => actions.list("in_doubt"));
  return [title, ...cards, ...(total > doubts.length ? [headline(muted(`These are the oldest ${doubts.length}.`), rest)] : [])];
}

// The gateway's, whose Resume is in the top bar, and each session's own.
export function drawHalts(halt, actions) {
  return [...(halt.halted ? [halt] : []), ...(halt.sessions ?? [])].map((one) => {
    const summary = element("summary", "", `${one.session ? `Session ${one.session} is halted` : "Halted"} since ${when(one.since)}: `, prose(one.reason));
    const resume = one.session && actions.may("resume") ? button(`Resume ${one.session}`, "", () => actions.resume(one)) : "";
    return keyed(one.session ?? "", element("div", "", element("details", "", summary), resume));
  });
}

const named = (noun, names) => names && `the ${noun}${names.length > 1 ? "s" : ""} ${joined(names)}`;
export const confines = ({ sessions, labels }) => joined([named("session", sessions), named("label", labels)], " and ");
export const describeToken = (token) => `Signed in as ${token.name}, with the role ${token.role}${confines(token) && `, for ${confines(token)} alone`}.`;

export function drawStandby({ leader, behind }) {
  const title = element("h2", "", "This node stands by");
  if (!leader) {
    return [
      title,
      element("p", "problem", "It knows of no leader now. While no node leads, nothing is sent, not even a cancel."),
      paragraph("It may also be cut off from PostgreSQL while another node trades. If this lasts, run `fixsafe cluster status` on each node.", "muted"),
    ];
  }
  const link = keyed(leader, element("a", "", leader));
  if (/^https?:\/\//.test(leader)) link.href = `${leader}/`;
  const copying = Object.assign(element("p", "muted", behind ? `Journal entries still to copy: ${behind.toLocaleString("en")}.` : "Its copy of the journal is up to date."), { ariaLive: "off" });
  return [
    title,
    element("p", "", "Orders, alerts and all actions are on the leader, which takes the same token:"),
    element("p", "", link),
    element("p", "muted", "If this node takes over, they appear here."),
    copying,
  ];
}

export function drawSessions(sessions) {
  const role = (one) => (one.session ? ` client of ${one.session}` : one.drop_copy_of && ` drop copy of ${one.drop_copy_of}`);
  return table([
    ["Session", "name", (one) => [element("strong", "", one.name), ...(role(one) ? [muted(role(one))] : [])]],
    ["State", "state", (one) => element("span", "badges", badge(one.state), one.halted ? badge("halted", "pending") : "")],
    ["Next out", "number next-out", (one) => String(one.next_out)],
    ["Next in", "number next-in", (one) => String(one.next_in)],
    ["Reason", "prose muted", (one) => one.reason && prose(one.reason)],
  ], sessions, (one) => one.name);
}

export function drawPositions(positions) {
  if (!positions.length) return [muted("Nothing has filled yet.")];
  const doubts = (one) => [["+", one.in_doubt_buy_qty], ["-", one.in_doubt_sell_qty]]
    .filter(([, qty]) => Number(qty)).map(([sign, qty]) => badge(sign + amount(qty), "in_doubt"));
  const drawn = table([
    ["Symbol", "name", symbol],
    ["Session", "name muted", where],
    LABEL,
    ["Net", "number net", (one) => amount(one.net_qty)],
    ["Avg cost", "number cost", (one) => one.avg_cost && shortened(one.avg_cost)],
    ["Fees", "name fees muted", (one) => fees(one.fees)],
    ["In doubt", "number doubtful", doubts],
  ], [...positions].sort((one, other) => doubts(other).length - doubts(one).length).slice(0, POSITIONS_MAX), (one) => `${where(one)} ${one.symbol} ${contract(one)} ${one.label}`);
  const rest = positions.length - POSITIONS_MAX;
  return [drawn, muted(rest > 0 ? prose(`And ${rest} more: see \`fixsafe positions\`.`) : "")];
}

export function drawBlotter({ orders, next }, turn, actions) {
  const drawn = table([
    ["Time", "time muted", (order) => when(order.created_at)],
    ["Key", "name keyed", (order) => key(order, actions)],
    ["Session", "name session", where],
    LABEL,
    ["Side", "side", (order) => element("span", `toned ${(order.like ?? order).side}`, order.side)],
    ["Symbol", "name symbol", symbol],
    ["Qty", "number qty", (order) => amount(order.qty)],
    ["Price", "number price", prices],
    ["Filled", "number done", (order) => amount(order.filled_qty)],
    ["Average", "number average", (order) => order.avg_price],
    ["Status", "state", status],
    ["ClOrdID", "id muted", (order) => order.cl_ord_id],
    ["", "actions", (order) => buttons(order, actions)],
  ], orders, (order) => order.number);
  const note = Object.assign(element("td", "prose muted", "From an older page, kept while you look:"), { colSpan: drawn.rows[0].cells.length });
  drawn.tBodies[0].rows[orders.findIndex((order) => order.number < next)]?.before(element("tr", "gap", note));
  return [drawn, pager(turn)].filter(Boolean);
}

export function drawForeign(events) {
  const trade = ({ trade: one }) => one && joined([`${one.kind} ${amount(one.qty)} at ${one.price ?? "no known price"}`, one.exec_id, fees(one.fees), particulars(one)]);
  const drawn = table([
    ["Time", "time muted", (one) => when(one.at)],
    ["Session", "name muted", where],
    ["Order", "name", (one) => element("strong", "", joined([one.side, amount(one.qty), one.symbol, one.price && `at ${one.price}`], " "))],
    ["Filled", "number done", (one) => amount(one.filled_qty)],
    ["Status", "state", (one) => badge(one.status)],
    ["ClOrdID", "name cl-ord-id", (one) => one.cl_ord_id],
    ["OrderID", "name order-id", (one) => one.order_id],
    ["Trade", "prose", trade],
  ], events.map((event) => ({ ...event, ...event.report })), (one) => one.id);
  return [drawn, paragraph("No position counts such an order until `fixsafe order adopt` takes it over. `fixsafe order list --foreign` has all.", "muted")];
}

export function drawAdjustments(events) {
  const drawn = table([
    ["Time", "time muted", (one) => when(one.at)],
    ["Key", "name", (one) => one.key],
    ["Session", "name muted", where],
    ["Symbol", "name", symbol],
    LABEL,
    ["Change", "number change", (one) => amount(one.qty)],
    ["Price", "number at", (one) => one.price],
    ["Net after", "number net", (one) => amount(one.net_qty)],
    ["Note", "prose muted", (one) => one.note],
  ], events.map((event) => ({ id: event.id, ...event.adjustment })), (one) => one.id);
  return [drawn, paragraph("`fixsafe store export adjustments` has all.", "muted")];
}

// Of an order, or of its legs.
function drawFills(title, fills) {
  if (!fills?.length) return [];
  const rows = fills.slice(-FILLS_MAX).map((fill) => {
    const what = joined([fill.side, amount(fill.qty), fill.symbol, "at", fill.price ?? "no known price"], " ");
    const rest = joined([fill.exec_id ? `ExecID ${fill.exec_id}` : "inferred from the totals", particulars(fill)]);
    const about = element("dd", "", element("bdi", "", element("strong", "", what), fill.fees?.length ? `, fees ${fees(fill.fees)}` : ""), " ", element("bdi", "muted", rest));
    return [element("dt", "", when(fill.at)), about].map((cell) => keyed(fill.exec_id ?? "inferred", cell));
  });
  const note = fills.length > FILLS_MAX ? `These are the last ${FILLS_MAX} of ${fills.length}. \`fixsafe order show\` has all.` : "";
  return [element("h3", "", title), paragraph(note, "muted"), element("dl", "fills", ...rows.flat())].map((part) => keyed(title, part));
}

function drawMessages(order, messages, steps) {
  if (!messages.length) return [muted("The store holds no message of this order.")];
  const diagram = drawTimeline(messages), client = messages.find((message) => message.client)?.client;
  diagram.querySelectorAll(".timeline-step").forEach((step, index) => {
    keyed(messages[index].line, step);
    if (client) step.classList.add(messages[index].client ? "with-client" : "with-venue");
  });
  // By name, as both sides may have the same CompIDs.
  if (client) diagram.firstChild.replaceChildren(...[client, "fixsafe", order.session].map((name) => element("span", "", name)));
  const isLong = Math.max(messages.length, steps.length) > LONG_LIFE;
  return [paragraph(isLong ? "Only the first and last 50 changes have their messages here. `fixsafe log --order` has all." : "", "muted"), diagram];
}

// All but `order` are missing until they have been loaded.
export function drawOrder({ order, fills, legs, steps, messages }, actions) {
  const until = order.expire_time && `until ${when(new Date(order.expire_time).toISOString())}`;
  const manner = [joined([order.tif, until], " "), order.post_only && "post only", order.reduce_only && "reduce only", order.display_qty && `showing ${amount(order.display_qty)}`];
  const names = { session: order.session, account: order.account, label: order.label, ClOrdID: order.cl_ord_id, OrderID: order.order_id };
  return [
    headline(element("h2", "", order.key), status(order), buttons(order, actions)),
    element("p", "", element("strong", "", terms(order)), `, ${joined([...manner, filled(order)])}`),
    element("div", "", replaceTerms(order)),
    element("p", "muted", joined(Object.entries(names).map(([name, value]) => value && `${name} ${value}`))),
    paragraph(order.reason),
    ...drawFills("Fills", fills),
    ...drawFills("Leg fills, which count toward no total", legs),
    ...(steps ? [element("h3", "", "Messages"), ...drawMessages(order, messages, steps), element("h3", "", "Story"), story(steps)] : [muted("Loading its messages and story…")]),
  ];
}
