// Ids and titles reach the document only as text nodes, and never as HTML.

const $ = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;

let levels = []; // worst first, and none for a log without levels
let user = null; // null is a visitor, whose clicks are sent as a history and are not stored
let clicks = [];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, body && { ...post, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function reporting(action) {
  return async () => {
    $("error").hidden = true;
    try {
      await action();
    } catch (error) {
      Object.assign($("error"), { hidden: false, textContent: error.message });
    }
  };
}

const button = (text, action) => element("button", { onclick: reporting(action) }, text);

// Replies may come out of order, and only that to the last request is shown.
function latest(ask, show) {
  let count = 0;
  return async () => {
    const mine = ++count;
    const answer = await ask();
    if (mine === count) show(answer);
  };
}

// A bar for each level. With `choose`, each is a button.
function distribution(shares, choose) {
  const bars = levels.map((level, n) => {
    const bar = element("span", { className: "bar" });
    bar.style.height = `${(100 * shares[n]) / Math.max(...shares)}%`;
    const title = `${level}: ${percent(shares[n])}`;
    const made = element(choose ? "button" : "span", { className: "level", title });
    made.append(element("span", { className: "track" }, bar), level);
    if (choose) made.onclick = reporting(() => choose(level));
    return made;
  });
  return element("div", { className: "levels" }, ...bars);
}

function controls(row) {
  const choose = (level) => click(row, level);
  const shares = levels.map((level) => row[`p_${level}`]);
  if (shares.length && !shares.includes(undefined)) return distribution(shares, choose);
  const buttons = levels.map((level) => button(level, () => choose(level)));
  if (!levels.length) buttons.push(button("Choose", choose));
  return element("div", { className: "chips" }, ...buttons);
}

function listed(row) {
  const reasons = [1, 2, 3].filter((n) => row[`because_${n}`]).map((n) => row[`because_${n}`]);
  const facts = [
    typeof row.prediction === "number" && `predicted ${row.prediction.toFixed(1)}`,
    typeof row.prediction === "string" && `predicted ${row.prediction}`,
    typeof row.liked === "number" && `${percent(row.liked)} likely to be liked`,
    row.title && `id\u00a0${row.item}`,
  ];
  const words = element(
    "div",
    {},
    element("p", { className: "title" }, row.title || row.item),
    element("p", { className: "quiet" }, facts.filter(Boolean).join(" · ")),
    element("p", { className: "quiet reasons" }, reasons.length ? `Why: ${reasons.join("; ")}` : ""),
  );
  return element("li", {}, words, controls(row));
}

async function askForList() {
  const history = clicks.map(({ item, level }) => ({ item, level }));
  const person = user === null ? { history } : { user };
  const list = call("v1/recommend", { ...person, explain: true })
    .catch(() => call("v1/recommend", person)); // not every ranker can explain
  const nobody = user === null && !clicks.length;
  return Promise.all([list, nobody ? {} : call("v1/scale", person)]);
}

const refresh = latest(askForList, ([{ items }, { scale }]) => {
  $("list").replaceChildren(...items.map(listed));
  $("heading").textContent = user === null ? "For a visitor" : `For user ${user}`;
  const shown = items.length && `p_${levels[0]}` in items[0];
  $("hint").textContent = [
    items.length ? "" : "No item is left to list.",
    shown ? "The bars show how likely each level is, and you can click one." : "",
    user === null ? "A visitor's clicks are not stored." : "A click is stored as this user's event.",
  ].join(" ");
  $("person").hidden = user === null && !clicks.length;
  $("who").textContent = user === null ? "Your picks" : `User ${user}`;
  const said = ({ name, level }) => element("li", {}, level ? `${name}: ${level}` : name);
  $("clicks").replaceChildren(...clicks.map(said));
  $("scale").hidden = !scale;
  if (scale) {
    $("own").replaceChildren(distribution(scale.shares));
    $("typical").replaceChildren(distribution(scale.typical_shares));
  }
});

async function click({ item, title }, level) {
  if (user !== null) await call("v1/events", { events: [{ user, item, level }] });
  clicks.push({ item, level, name: title || item });
  await refresh();
}

function become(id) {
  [user, clicks] = [id, []];
  return refresh();
}

// A pick has the best level. It is always a visitor's, so that no rating is made up for a user.
function pick(row) {
  if (user !== null) [user, clicks] = [null, []];
  return click(row, levels.at(-1));
}

async function askForMatches() {
  const words = $("search").value.trim();
  return { words, ...(await call(`v1/search?${new URLSearchParams({ q: words })}`)) };
}

const search = latest(askForMatches, ({ words, users, items }) => {
  const people = users.map((id) => button(id, () => become(id)));
  if (words && !users.includes(words)) people.push(button(`New user ${words}`, () => become(words)));
  $("users").replaceChildren(...people);
  const picks = items.map((row) => button(row.title, () => pick(row)));
  $("items").replaceChildren(...(picks.length ? picks : ["None matches."]));
});

$("search").oninput = reporting(search);
$("reset").onclick = reporting(() => become(null));
reporting(async () => {
  const about = await call("v1/model");
  levels = about.levels.length > 1 ? about.levels : [];
  $("model").textContent = [
    about.name,
    `${about.users.toLocaleString("en")} users`,
    `${about.items.toLocaleString("en")} items`,
    about.trained && `trained ${about.trained.slice(0, 10)}`,
  ].filter(Boolean).join(" · ");
  await Promise.all([search(), refresh()]);
})();
