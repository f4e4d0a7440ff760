// Connects the controls and the keys to the list.

// By the first word of each edit.
const EDIT_NAMES = {
  speed: "Speed",
  reversed: "Reversed",
  mirrored: "Mirrored",
  turned: "Turned",
  cropped: "Cropped",
  fills: "Inset or borders",
  still: "Still",
  sound: "Sound only",
  covered: "Covered",
  no: "Colours",
  colour: "Colours",
  brightness: "Colours",
};
const UNEDITED = "None found";
const VIEW_KEY = `vcd-view-${report.id}-${report.made}`;

function editKinds({ edits }) {
  const words = edits.map((edit) => edit.split(/[ :]/)[0]);
  return words.length ? words.map((word) => EDIT_NAMES[word] ?? capital(word)) : [UNEDITED];
}

function showNothingFound() {
  const unread = report.skipped.length ? " Skipped files were not checked." : "";
  byId("empty").append(
    html("h2", {}, findings?.repeats ? "No repeats found" : findings ? "No duplicates found" : "No copies found"),
    html("p.muted", {}, `${count(report.checked, "video was", "videos were")} checked.${unread}`),
  );
  byId("empty").hidden = false;
  byId("totals").hidden = true;
}

/** Figures are compared as they are shown. */
function filtered(tab) {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [edit, score, seconds] = [byId("edit").value, Number(byId("score").value), Number(byId("length").value)];
  const named = (item) => words.every((word) => tab.videosOf(item).some((video) => video.searchable.includes(word)));
  const fits = (match) =>
    (!score || Number(match.score.toFixed(2)) >= score) &&
    (!seconds || roundedSeconds(match.seconds) >= seconds) &&
    (!edit || editKinds(match).includes(edit));
  const reviewed = tab.reviews[byId("marked").value];
  const items = tab.items.filter((item) => named(item) && reviewed(item) && (tab !== MATCHES || fits(item)));
  return items.sort(tab.orders[byId("sort").value]);
}

function listenToKeys(list) {
  function mark(verdict) {
    const [{ match }, item] = [current, list.item];
    if (!match) return;
    toggleMark(match, verdict);
    if (markOf(match) && list.item === item && !current.next?.()) list.step(1);
  }

  const actions = {
    r: () => mark("right"),
    w: () => mark("wrong"),
    k: () => current.toggleKept?.(),
    i: () => current.keepInstead?.(),
    ArrowLeft: () => current.step?.(-1),
    ArrowRight: () => current.step?.(1),
    " ": () => player?.toggle(),
  };
  addEventListener("keydown", (event) => {
    const { key, target, ctrlKey, metaKey, altKey, repeat } = event;
    const isTaken = target.matches?.(key === " " ? "input, select, button, summary" : "input:not([type=range]), select");
    if (ctrlKey || metaKey || altKey || isTaken || (target.type === "range" && key.length > 1)) return;
    const action = actions[key.length > 1 ? key : key.toLowerCase()];
    // Elsewhere, these keys scroll what has the focus.
    const movesList = target === byId("list") || (key.startsWith("Arrow") && !target.matches?.("ul"));
    if (action && !(repeat && key.length === 1)) action();
    if (action || (movesList && list.press(key))) event.preventDefault();
  });
}

function showResults(tab) {
  const controls = [...byId("controls").elements];
  let shown = null;
  const list = new List(byId("list"), (item) => {
    if (item === shown) return;
    shown = item;
    closeDetail();
    const nothing = html("p.nothing.muted", {}, "Nothing fits these filters.");
    byId("detail").replaceChildren(...(item ? tab.detail(item) : [nothing]));
    byId("detail").scrollTop = 0;
  });

  function update(place = () => 0) {
    const items = filtered(tab);
    const all = count(tab.items.length, ...tab.nouns);
    byId("count").textContent = items.length < tab.items.length ? `${grouped(items.length)} of ${all}` : all;
    list.show(items, tab.row, place(items));
  }

  function open(chosen) {
    tab = chosen;
    buttons.forEach((button, place) => button.setAttribute("aria-pressed", TABS[place] === tab));
    byId("sort").replaceChildren(...Object.keys(tab.orders).map((name) => new Option(name)));
    byId("marked").replaceChildren(...Object.keys(tab.reviews).map((name) => new Option(name)));
    byId("keys").replaceChildren(...tab.keys.map(([key, use]) => html("span", {}, html("kbd", {}, key), use)));
    for (const control of document.querySelectorAll(".for-matches")) control.hidden = tab !== MATCHES;
  }

  const buttons = TABS.map((each) => {
    const button = html("button", { onclick: () => (open(each), update()) }, each.title);
    button.append(html("span.badge", {}, grouped(each.items.length)));
    button.disabled = !each.items.length;
    return button;
  });
  const kinds = [...new Set(matches.flatMap(editKinds))].sort();
  byId("edit").append(new Option("Any", ""), ...kinds.map((kind) => new Option(kind)));
  byId("tabs").append(...buttons);
  byId("bar").hidden = byId("results").hidden = false;
  for (const control of controls) control[control.options ? "onchange" : "oninput"] = () => update();
  byId("controls").addEventListener("submit", (event) => event.preventDefault());
  listenToKeys(list);
  showReview(() => (tab === MATCHES ? filtered(tab) : matches));

  // After a reload or Back, the reader goes on from the same place. The browser itself would restore only the controls.
  let view = { tab: TABS.indexOf(tab), values: [], place: 0 };
  if (isRemembered) view = JSON.parse(sessionStorage.getItem(VIEW_KEY)) ?? view;
  addEventListener("pagehide", () => {
    view = { tab: TABS.indexOf(tab), values: controls.map((control) => control.value), place: list.place };
    if (isRemembered) sessionStorage.setItem(VIEW_KEY, JSON.stringify(view));
  });
  open(TABS[view.tab]);
  view.values.forEach((value, at) => (controls[at].value = value));
  // An item that no longer fits the filters leaves its place to the next.
  watch("list", () => update((items) => (items.includes(shown) ? items.indexOf(shown) : shown ? list.place : view.place)));
}

showHeader();
const firstTab = TABS.find((tab) => tab.items.length && !(findings && tab === MATCHES));
if (firstTab) showResults(firstTab);
else showNothingFound();
