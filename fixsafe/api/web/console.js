// Keeps the page current. It polls one cheap answer, and reloads the rest only if that shows a
// change. So a burst of events costs the gateway no more than a single one.

import * as asking from "./actions.js";
import { show } from "./dialogs.js";
import * as drawing from "./drawing.js";
import { Refusal, get, orderPath, takeTokenFromAddress, token } from "./link.js";
import { inUse, patch, redraw, steadily } from "./redrawing.js";

const POLL_MS = 500;
const SILENCE_MS_MAX = 3000;
const LAG_MS_MAX = 5000; // of a panel, beyond its rest
const REST_PER_WORK = 10; // after a costly load, a panel rests this many times as long
const REST_MS_MAX = 10_000;
const TYPING_MS = 200;
const PAGE_SIZE = 50;
const HOLD_TAPS_MS = 1000;
const LATEST_MAX = 20;
const FIRST_ALERTS = 5;
const WORKING_COUNTED_MAX = 200;
const MANY_DOUBTS = 200; // each adds to the work for positions
const TOKEN_CHECK_MS = 3000; // a reload may change what it may do
const CANCELING = "fixsafe-cancel-all"; // in session storage, so that its report outlasts a reload

const byId = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const time = (ms) => drawing.when(new Date(ms).toISOString());
const filters = () => Object.fromEntries(new FormData(byId("filters")));
const isStandby = () => view.node?.role === "standby";
const isAlone = () => view.node?.role === "leader" && !view.node.term;
const view = {
  version: null, // changes whenever a panel may have
  heardAt: null, // by the wall clock, which also runs while a phone sleeps
  isLost: false,
  node: null, // its role in a cluster
  token: null, // what it may do
  tokenChecked: { given: null, at: 0 },
  sessions: null, // as last drawn
  clients: [], // the FIX clients' names
  halt: null, // likewise
  alerts: 0,
  alertsShown: "", // their IDs
  holding: null, // a timer
  doubts: 0,
  lastOrder: 0,
  details: null, // of the order that is open
  hasJustCanceled: false,
  isPressing: false,
};

function goTo(section) {
  section.scrollIntoView();
  section.focus({ preventScroll: true });
}

// A part of the page. `load` is told how to ask whether its answer is still wanted.
class Panel {
  constructor(name, id, load, draw, isCostly = () => false) {
    Object.assign(this, { name, place: byId(id), load, draw, isCostly, round: 0, restUntil: 0, restMs: 0 });
    this.turnTo([""]);
  }

  // `pages` are the cursors, up to the page to show.
  turnTo(pages) {
    Object.assign(this, { pages, items: [], seen: null, failure: null, currentAt: Date.now() });
    if (view.version) this.reload();
  }

  // Also drops any answer that is still on its way.
  clear() {
    Object.assign(this, { round: this.round + 1, restUntil: 0 });
    this.turnTo([""]);
    this.place.replaceChildren();
    if (this.place.matches(".urgent")) this.place.hidden = true;
  }

  // What the Newer and Older buttons do.
  turns(next) {
    const { pages } = this;
    const go = (to) => () => {
      this.turnTo(to);
      goTo(this.place.closest("section"));
    };
    return { newer: pages.length > 1 ? go(pages.slice(0, -1)) : null, older: next ? go([...pages, next]) : null };
  }

  // The page's items, and those of `former` that the reader still needs, newest first.
  keep(items, former, idOf) {
    const used = inUse(this.place);
    this.items = [...items, ...former.filter((one) => used.has(idOf(one)))].sort((one, other) => idOf(other) - idOf(one));
    return this.items;
  }

  get isLate() {
    return Boolean(this.failure) || view.heardAt - this.currentAt > LAG_MS_MAX + this.restMs;
  }

  refresh() {
    if (this.seen === view.version) this.currentAt = view.heardAt;
    else if (performance.now() >= this.restUntil) this.reload();
  }

  async reload() {
    const round = ++this.round, began = performance.now(), { version, heardAt } = view;
    const isWanted = () => round === this.round;
    this.restUntil = Infinity;
    try {
      const data = await this.load(this, isWanted);
      if (!isWanted()) return;
      // Rows must not move between the press and the release of a click.
      if (!view.isPressing) {
        this.draw(data, this);
        [this.seen, this.currentAt, this.failure] = [version, heardAt, null];
      }
    } catch (error) {
      if (!isWanted()) return;
      [this.failure, this.seen] = [error, null];
    }
    this.restMs = this.isCostly() ? Math.min(REST_PER_WORK * (performance.now() - began), REST_MS_MAX) : 0;
    this.restUntil = performance.now() + this.restMs;
    showStatus();
  }
}

const actions = {
  ...asking,
  may: (operation) => Boolean(view.token?.may.includes(operation)),
  isClient: (name) => view.clients.includes(name),
  open(order) {
    view.details = { order };
    byId("details").replaceChildren(...drawing.drawOrder(view.details, actions));
    show(byId("order"));
    panels.order.turnTo([""]);
  },
  list(status) {
    byId("filters").reset();
    byId("status").value = status;
    search();
    goTo(byId("orders"));
  },
  endCanceling() {
    sessionStorage.removeItem(CANCELING);
    panels.canceling.reload();
  },
};

// Another alert may have slid under a finger, so buttons that do not ask first ignore taps for a moment.
function holdTaps() {
  document.body.classList.add("shifted");
  clearTimeout(view.holding);
  view.holding = setTimeout(() => document.body.classList.remove("shifted"), HOLD_TAPS_MS);
}

async function loadAlerts(panel) {
  const page = await get("alerts", { before: panel.pages.at(-1), limit: panel.pages.length > 1 ? PAGE_SIZE : FIRST_ALERTS });
  if (!page.alerts.length && panel.pages.length > 1) panel.turnTo(panel.pages.slice(0, -1));
  const again = async ({ id }) => (await get("alerts", { before: id + 1, limit: 1 })).alerts.filter((alert) => alert.id === id);
  const former = await Promise.all(panel.items.filter(({ id }) => id < page.next).map(again));
  return { ...page, former: former.flat() };
}

async function loadCanceling() {
  const asked = JSON.parse(sessionStorage.getItem(CANCELING));
  return asked && { asked, ...(await get("blotter", { status: "unfinished", limit: WORKING_COUNTED_MAX })) };
}

// The gateway searches a few thousand orders at a time.
async function loadBlotter(panel, isWanted) {
  const query = filters(), orders = [];
  if (query.label && !(byId("label").validity.valid && (view.token.labels?.includes(query.label.trim()) ?? true))) {
    return { orders, former: [], next: null, total: view.lastOrder }; // the gateway would refuse it
  }
  let page = { next: panel.pages.at(-1) };
  do {
    page = await get("blotter", { ...query, before: page.next, limit: PAGE_SIZE - orders.length });
    orders.push(...page.orders);
  } while (orders.length < PAGE_SIZE && page.next && isWanted());
  const gone = panel.items.map(({ number }) => number).filter((number) => !orders.some((order) => order.number === number));
  const former = gone.length ? (await get("blotter", { numbers: gone, limit: gone.length })).orders : [];
  return { ...page, orders, former };
}

async function loadOrder() {
  if (!byId("order").open) return null;
  const { key } = view.details.order, path = orderPath({ key });
  const [order] = (await get("blotter", { search: key, limit: 1 })).orders;
  if (order?.key !== key) throw new Refusal(404, `no order has the key ${key}`);
  const [{ fills, legs }, story, timeline] = await Promise.all([get(path), get(`${path}/story`), get(`${path}/timeline`)]);
  return { order, fills, legs, ...story, ...timeline };
}

const panels = {
  alerts: new Panel("alerts", "alerts", loadAlerts, (page, panel) => {
    const alerts = panel.keep(page.alerts, page.former, (alert) => alert.id);
    const shown = alerts.map(({ id }) => id).join();
    if (view.alertsShown && shown !== view.alertsShown) holdTaps();
    view.alertsShown = shown;
    redraw(panel.place, ...(alerts.length ? drawing.drawAlerts({ ...page, alerts }, panel.turns(page.next), actions) : []));
  }),
  canceling: new Panel("the Cancel all report", "canceling", loadCanceling, (data, { place }) => {
    redraw(place, ...(data ? drawing.drawCanceling(data, actions) : []));
    if (data && view.hasJustCanceled) goTo(place);
    view.hasJustCanceled &&= !data;
  }),
  doubts: new Panel("orders in doubt", "doubts", () => get("doubts"), (data, { place }) => {
    view.doubts = data.total;
    redraw(place, ...(data.total ? drawing.drawDoubts(data, actions) : []));
  }),
  halt: new Panel("the halt", "halted", () => get("halt"), (halt, { place }) => steadily(place, () => {
    view.halt = halt;
    byId("resume").hidden = !(halt.halted && actions.may("resume"));
    byId("halt").hidden = halt.halted || !actions.may("halt");
    patch(place, drawing.drawHalts(halt, actions));
  })),
  positions: new Panel("positions", "positions", () => get("positions"), (data, { place }) => {
    redraw(place, ...drawing.drawPositions(data.positions));
  }, () => view.doubts > MANY_DOUBTS),
  blotter: new Panel("orders", "blotter", loadBlotter, (page, panel) => {
    const orders = panel.keep(page.orders, page.former, (order) => order.number);
    view.lastOrder = page.total;
    setText(byId("total"), page.total?.toLocaleString("en") ?? "");
    setText(byId("blotter-note"), page.orders.length ? "" : page.total !== 0 ? "No order matches." : "There is no order yet.");
    redraw(panel.place, ...drawing.drawBlotter({ ...page, orders }, panel.turns(page.next), actions));
  }, () => Object.values(filters()).some(Boolean) || Boolean(drawing.confines(view.token))),
  foreign: new Panel("foreign reports", "foreign", () => get("foreign/latest", { limit: LATEST_MAX }), ({ events }, { place }) => {
    redraw(place, ...(events.length ? drawing.drawForeign(events) : []));
  }),
  adjustments: new Panel("adjustments", "adjustments", () => get("adjustments", { limit: LATEST_MAX }), ({ events }, { place }) => {
    redraw(place, ...(events.length ? drawing.drawAdjustments(events) : []));
  }, () => panels.adjustments.place.childElementCount > 0),
  order: new Panel("this order", "details", loadOrder, (details, panel) => {
    if (!details) return;
    const former = panel.items.filter(({ line }) => !details.messages.some((message) => message.line === line));
    view.details = { ...details, messages: [...panel.keep(details.messages, former, (message) => message.line)].reverse() };
    redraw(panel.place, ...drawing.drawOrder(view.details, actions));
  }, () => panels.order.items.length > PAGE_SIZE),
};

function search() {
  byId("blotter-note").textContent = "Searching…";
  panels.blotter.turnTo([""]);
}

// A screen reader would read out a banner each time it is set.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function staleness() {
  const late = Object.values(panels).filter((panel) => panel.isLate);
  const since = time(Math.min(view.heardAt, ...late.map((panel) => panel.currentAt)));
  if (view.isLost || (view.heardAt && Date.now() - view.heardAt > SILENCE_MS_MAX)) {
    const cause = view.isLost ? "Lost the gateway." : "No answer from the gateway.";
    return { isWhole: true, text: `${cause}${view.heardAt ? ` What you see is from ${since}.` : ""} Trying again…` };
  }
  const refusal = late.find((panel) => panel.failure instanceof Refusal)?.failure.message;
  const text = `Out of date since ${since}: ${late.map((panel) => panel.name).join(", ")}${refusal ? ` (${refusal})` : ""}. Trying again…`;
  return { isWhole: false, text: late.length ? text : "" };
}

// It runs on a timer of its own, so that no request that hangs can keep the page looking live.
function showStatus() {
  if (!byId("sign-in").hidden) return;
  const { isWhole, text } = staleness(), alerts = view.alerts ? drawing.counted(view.alerts, "alert") : "";
  for (const banner of document.querySelectorAll(".staleness")) {
    if (banner.textContent !== text) steadily(banner, () => (banner.textContent = text));
  }
  document.body.classList.toggle("stale", isWhole);
  for (const panel of Object.values(panels)) panel.place.classList.toggle("stale", !isWhole && panel.isLate);
  Object.assign(byId("link"), { hidden: !text && (!view.heardAt || isStandby()), className: `badge ${text ? "lost" : "live"}` });
  setText(byId("link"), text ? "not live" : "live");
  byId("role").hidden = !view.node || isAlone() || isWhole;
  setText(byId("role"), view.node?.term ? `${view.node.role}, term ${view.node.term}` : "standby");
  for (const badge of [byId("to-alerts"), byId("alerts-behind")]) {
    if (badge.textContent !== alerts) steadily(badge, () => Object.assign(badge, { textContent: alerts, hidden: !alerts }));
  }
  for (const stamp of document.querySelectorAll(".as-of")) setText(stamp, view.heardAt ? `as of ${new Date(view.heardAt).toISOString().slice(0, 19).replace("T", " ")} UTC` : "");
  document.title = [text && "not live", isStandby() && "standby", alerts, view.doubts && `${view.doubts.toLocaleString("en")} in doubt`, "fixsafe"].filter(Boolean).join(" · ");
}

function showSignIn(isNeeded) {
  byId("sign-in").hidden = !isNeeded;
  byId("standby").hidden = isNeeded || !isStandby();
  document.querySelector("main").hidden = byId("controls").hidden = isNeeded || isStandby();
  if (!isNeeded) return;
  byId("link").hidden = byId("role").hidden = byId("to-alerts").hidden = true;
  byId("to-alerts").textContent = byId("lost").textContent = byId("halted").textContent = "";
  document.title = "Sign in · fixsafe";
  for (const id of ["ask", "order"]) byId(id).close();
  for (const panel of Object.values(panels)) [panel.seen, panel.currentAt] = [null, Date.now()];
}

function showSessions(sessions, clients) {
  view.clients = clients.map(({ name }) => name);
  if (view.isPressing || view.sessions === JSON.stringify([sessions, clients])) return;
  view.sessions = JSON.stringify([sessions, clients]);
  patch(byId("session"), [new Option("any session", ""), ...sessions.filter((one) => !one.drop_copy_of).map(({ name }) => new Option(name))]);
  redraw(byId("sessions"), drawing.drawSessions([...sessions, ...clients]));
}

function clearPage() {
  Object.assign(view, { version: null, sessions: null, alerts: 0, doubts: 0 });
  byId("order").close();
  if (!byId("ask").querySelector(".problem")?.textContent) byId("ask").close(); // a failure must be read
  for (const panel of Object.values(panels)) panel.clear();
  byId("total").textContent = byId("blotter-note").textContent = "";
}

// Nothing is kept that another token could see or do.
async function checkToken(given, now) {
  if (given === view.tokenChecked.given && Math.abs(now - view.tokenChecked.at) < TOKEN_CHECK_MS) return;
  const told = await get("token");
  view.tokenChecked = { given, at: now };
  if (JSON.stringify(told) === JSON.stringify(view.token)) return;
  if (view.token) clearPage();
  view.token = told;
  byId("cancel-all").hidden = !actions.may("cancel_all");
  byId("halt").hidden = !actions.may("halt");
  setText(byId("signed-in"), drawing.describeToken(told));
}

// Nothing is kept from its last term, since another node may have changed all of it.
function showStandby(askedAt) {
  clearPage();
  Object.assign(view, { heardAt: askedAt, isLost: false });
  patch(byId("standby"), drawing.drawStandby(view.node));
  showSignIn(false);
}

async function showLeader(askedAt) {
  const { sessions, clients = [], last_event, alerts } = await get("sessions");
  Object.assign(view, { version: `${last_event} ${alerts} ${drawing.today()}`, heardAt: askedAt, isLost: false, alerts });
  showSignIn(false);
  showSessions(sessions, clients);
  for (const panel of Object.values(panels)) panel.refresh();
}

async function poll() {
  const given = token.get(), askedAt = Date.now();
  if (!given) return showSignIn(true);
  try {
    await checkToken(given, askedAt);
    if (view.isLost || !isAlone()) view.node = await get("cluster");
    document.body.classList.toggle("standby", isStandby());
    await (isStandby() ? showStandby(askedAt) : showLeader(askedAt));
  } catch (error) {
    if (error.code === "not_leader") { // its term ended between the two requests
      view.node = null;
      return poll();
    }
    if (error instanceof Refusal && error.status === 401) {
      if (token.get() === given) token.forget();
      byId("sign-in-problem").textContent = "The gateway refused that token.";
      return showSignIn(true);
    }
    view.isLost = true;
    for (const panel of Object.values(panels)) panel.seen = null;
  }
  showStatus();
}

function reportCanceling(count) {
  sessionStorage.setItem(CANCELING, JSON.stringify({ count, at: new Date(), lastOrder: view.lastOrder }));
  view.hasJustCanceled = true;
}

function listen() {
  let typing;
  const on = (id, type, act) => byId(id).addEventListener(type, act);
  on("sign-in", "submit", (event) => {
    event.preventDefault();
    token.set(byId("token").value);
    byId("token").value = byId("sign-in-problem").textContent = "";
  });
  on("sign-out", "click", () => {
    token.forget();
    location.reload();
  });
  on("to-alerts", "click", () => {
    panels.alerts.turnTo([""]);
    goTo(byId("alerts"));
  });
  on("halt", "click", () => asking.halt(view.token, [...byId("session").options].slice(1).map(({ value }) => value)));
  on("resume", "click", () => asking.resume(view.halt));
  on("cancel-all", "click", () => asking.cancelAll(view.token, reportCanceling));
  on("close", "click", () => byId("order").close());
  on("filters", "submit", (event) => event.preventDefault());
  on("filters", "input", () => {
    clearTimeout(typing);
    typing = setTimeout(search, TYPING_MS);
  });
  document.addEventListener("acted", () => Object.values(panels).forEach((panel) => panel.reload()));
  document.addEventListener("pointerdown", (event) => (view.isPressing = event.button === 0 && Boolean(event.target.closest("button, summary"))));
  for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, () => (view.isPressing = false));
  addEventListener("beforeprint", () => byId("blotter").classList.add("cramped"));
  addEventListener("hashchange", takeTokenFromAddress);
  document.addEventListener("visibilitychange", showStatus);
  setInterval(showStatus, POLL_MS);
}

takeTokenFromAddress();
listen();
while (true) {
  await poll();
  await sleep(POLL_MS);
}
