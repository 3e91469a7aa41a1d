// Messages, titles and model names reach the page as text. The only markup is the badge, which
// tokguard has escaped.

const $ = (selector, within = document) => within.querySelector(selector);
const draft = $("#draft");

let topic = null;
let editing = null; // the message that the draft is a new version of
let lastMeter = 0;
let badge = "";
let fits = true;

const anchor = () => (editing ? editing.parent : topic.active);
const text = () => draft.value.toWellFormed();

async function call(action, body) {
  const response = await fetch(`/api/${action}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function closeBreakdown() {
  $("#badge details")?.removeAttribute("open");
}

function report(error) {
  closeBreakdown();
  $("#error").textContent = error.message;
}

async function act(action, body) {
  try {
    show(await call(action, body));
    return true;
  } catch (error) {
    report(error);
    return false;
  }
}

function updateSend() {
  $("#send").disabled = !fits || !draft.value.trim();
  $("#full").hidden = fits;
  $("#trim").hidden = !anchor();
}

function draftChanged() {
  if (!topic) return;
  updateSend();
  updateBadge().catch(report);
}

async function updateBadge() {
  const mine = ++lastMeter;
  const meter = await call("meter", { topic: topic.id, anchor: anchor(), text: text() });
  if (mine !== lastMeter) return; // overtaken by a later keystroke
  fits = meter.fits;
  updateSend();
  if (meter.html === badge) return;
  badge = meter.html;
  const open = $("#badge details")?.open ?? false;
  const focused = $("#badge").contains(document.activeElement);
  $("#badge").innerHTML = badge;
  $("#badge details").open = open;
  if (focused) $("#badge summary").focus();
}

function show(page) {
  const moved = page.topic.id !== topic?.id || page.topic.active !== topic.active;
  topic = page.topic;
  history.replaceState(null, "", `#${topic.id}`);
  $("#error").textContent = "";
  $("#topics").replaceChildren(...page.topics.map(topicLink));
  $("#model").replaceChildren(...page.models.map((name) => new Option(name, name)));
  $("#model").value = topic.model;
  $("#messages").replaceChildren(...page.messages.map(messageItem));
  $("#forget").disabled = !page.messages.some((message) => message.bill);
  if (moved) $("#scroller").scrollTop = 0;
  setEditing(moved ? null : editing);
}

function topicLink({ id, title }) {
  const link = document.createElement("a");
  link.href = `#${id}`;
  link.textContent = title ?? "Empty topic";
  if (id === topic.id) link.ariaCurrent = "page";
  return link;
}

function messageItem(message) {
  const item = $("#message").content.firstElementChild.cloneNode(true);
  item.className = message.role;
  $(".content", item).textContent = message.content;
  $(".bill", item).textContent = message.bill;

  const { versions } = message;
  const at = versions.indexOf(message.id);
  $(".versions", item).hidden = versions.length === 1;
  $(".position", item).textContent = `${at + 1} of ${versions.length}`;
  for (const [button, other] of [[".previous", versions[at - 1]], [".next", versions[at + 1]]]) {
    $(button, item).disabled = other === undefined;
    $(button, item).onclick = () => act("switch", { topic: topic.id, message: other });
  }

  const branch = $(".branch", item);
  if (message.role === "user") {
    branch.textContent = "Edit";
    branch.onclick = () => setDraft(message.content, message);
  } else {
    branch.textContent = "Retry";
    branch.onclick = () => act("reply", { topic: topic.id, parent: message.parent });
  }
  return item;
}

function setEditing(message) {
  editing = message;
  $("#editing").hidden = !message;
  draftChanged();
}

function setDraft(value, message = null) {
  draft.value = value;
  draft.focus();
  setEditing(message);
}

$("#composer").onsubmit = async (event) => {
  event.preventDefault();
  if (draft.readOnly || $("#send").disabled) return;
  draft.readOnly = true;
  if (await act("send", { topic: topic.id, parent: anchor(), text: text() })) setDraft("");
  draft.readOnly = false;
};
draft.oninput = draftChanged;
draft.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("#composer").requestSubmit();
};
$("#trim").onclick = () => act("trim", { topic: topic.id, anchor: anchor(), text: text() });
$("#cancel").onclick = () => setDraft("");
$("#create").onclick = () => act("create", {}).then(() => draft.focus());
$("#forget").onclick = () => act("forget", { topic: topic.id });
$("#model").onchange = ({ target }) => act("pick", { topic: topic.id, model: target.value });
document.onkeydown = ({ key }) => {
  if (key === "Escape") closeBreakdown();
};

const openTopic = () => act("open", { topic: Number(location.hash.slice(1)) });
window.onhashchange = openTopic;
openTopic();
