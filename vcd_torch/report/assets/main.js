// Fills in the page's frame, and connects the controls to the list.

// By the first word of each edit.
const EDIT_NAMES = {
  speed: "Speed",
  reversed: "Reversed",
  mirrored: "Mirrored",
  turned: "Turned",
  cropped: "Cropped",
  fills: "Inset or borders",
  still: "Still",
};
const UNEDITED = "None found";

function editKinds({ edits }) {
  const words = edits.map((edit) => edit.split(/[ :]/)[0]);
  return words.length ? words.map((word) => EDIT_NAMES[word] ?? word) : [UNEDITED];
}

function dedupScope() {
  const { leaks, leaksThatStay } = findings;
  const leaking = leaksThatStay
    ? ` ${count(leaks, "leak")}, of which ${grouped(leaksThatStay)} cannot be deleted without loss; --format leaks lists all.`
    : "";
  return `Duplicates were compared by pictures, sound, further tracks and tags. No file was changed.${leaking}`;
}

function showHeader() {
  const copying = videos.map(({ sides }) => sides.filter((side) => side.role === "query")).filter((s) => s.length);
  const totals = findings
    ? {
        "Files read": grouped(report.checked),
        Duplicates: grouped(sum(findings.groups.map((group) => group.duplicates.length))),
        "Space to free": bytes(sum(findings.groups.map((group) => group.freed))),
      }
    : {
        Matches: grouped(matches.length),
        "Queries with a copy": grouped(copying.length),
        "References copied": grouped(new Set(matches.map((match) => match.ref.video)).size),
        "Time copied": duration(sum(copying.map(covered))),
      };
  document.title = byId("title").textContent = findings ? "Duplicate video report" : "Video copy report";
  byId("scope").textContent = findings ? dedupScope() : "Only pictures were compared, not sound.";
  for (const [name, value] of Object.entries(totals)) {
    byId("totals").append(html("div", {}, html("dt", {}, name), html("dd", {}, value)));
  }
}

function showProblems(problems, summary) {
  if (!problems.length) return;
  const lines = html("ul", { tabindex: 0 });
  const ontoggle = () => {
    if (lines.childElementCount) return;
    for (const { path, reason } of problems) lines.append(html("li", {}, html("strong", {}, path), ` ${reason}`));
  };
  byId("problems").append(html("details.notice", { ontoggle }, html("summary", {}, summary), lines));
}

function showNothingFound() {
  const unread = report.skipped.length ? " Skipped files were not checked." : "";
  byId("empty").append(
    html("h2", {}, findings ? "No duplicates found" : "No copies found"),
    html("p.muted", {}, `${count(report.checked, "video was", "videos were")} checked.${unread}`),
  );
  byId("empty").hidden = false;
  byId("totals").hidden = true;
}

function showResults(tab) {
  let shown = null;
  const list = new List(byId("list"), (item) => {
    if (item === shown) return;
    shown = item;
    closePlayer();
    const nothing = html("p.nothing.muted", {}, "Nothing fits these filters.");
    byId("detail").replaceChildren(...(item ? tab.detail(item) : [nothing]));
    byId("detail").scrollTop = 0;
  });

  function update() {
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const [edit, score, seconds] = [byId("edit").value, Number(byId("score").value), Number(byId("length").value)];
    const named = (item) => words.every((word) => tab.videosOf(item).some((video) => video.searchable.includes(word)));
    const fits = (match) =>
      match.score >= score && match.query.seconds >= seconds && (!edit || editKinds(match).includes(edit));
    const items = tab.items.filter((item) => named(item) && (tab !== MATCHES || fits(item)));
    const all = count(tab.items.length, ...tab.nouns);
    byId("count").textContent = items.length < tab.items.length ? `${grouped(items.length)} of ${all}` : all;
    list.show(items.sort(tab.orders[byId("sort").value]), tab.row);
  }

  function open(chosen) {
    tab = chosen;
    buttons.forEach((button, place) => button.setAttribute("aria-pressed", TABS[place] === tab));
    byId("sort").replaceChildren(...Object.keys(tab.orders).map((name) => new Option(name)));
    for (const control of document.querySelectorAll(".for-matches")) control.hidden = tab !== MATCHES;
    update();
  }

  const buttons = TABS.map((each) => {
    const button = html("button", { onclick: () => open(each) }, each.title);
    button.append(html("span.badge", {}, grouped(each.items.length)));
    button.disabled = !each.items.length;
    return button;
  });
  const kinds = [...new Set(matches.flatMap(editKinds))].sort();
  byId("edit").append(new Option("Any", ""), ...kinds.map((kind) => new Option(kind)));
  byId("tabs").append(...buttons);
  byId("tabs").hidden = TABS.length === 1;
  byId("results").hidden = false;
  for (const control of byId("controls").elements) control[control.options ? "onchange" : "oninput"] = update;
  byId("controls").addEventListener("submit", (event) => event.preventDefault());
  byId("list").addEventListener("keydown", (event) => {
    if (event.key !== " ") return;
    event.preventDefault();
    player?.toggle();
  });
  open(tab);
}

showHeader();
showProblems(report.skipped, `${count(report.skipped.length, "file was", "files were")} skipped`);
showProblems(report.damaged, `${count(report.damaged.length, "file is", "files are")} damaged; readable parts were used`);
const firstTab = TABS.find((tab) => tab.items.length && !(findings && tab === MATCHES));
if (firstTab) showResults(firstTab);
else showNothingFound();
