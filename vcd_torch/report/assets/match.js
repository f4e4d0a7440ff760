// One match: its row in the list, and its evidence in full.

const MARK_SIGNS = { right: "✓", wrong: "✕" };

let player = null;
/** What the keys act on: the `match` on show, and in a finding the functions of its files. */
let current = {};

function closePlayer() {
  player?.close();
  player = null;
}

function closeDetail() {
  closePlayer();
  current = {};
  for (const name of ["match", "files"]) watchers.delete(name);
}

/** A name and its folder, of which the end stays in view. */
function named(video, before = "") {
  const folder = video.folder && html("span.folder", {}, html("bdi", {}, video.folder));
  return html("span.named", { title: video.id }, before && html("span", {}, before), html("span.base", {}, video.name), folder);
}

const sign = (kind, text, title) => html(`span.sign.${kind}`, { role: "img", title, "aria-label": title }, text);
const markSign = (mark) => mark && sign(mark, MARK_SIGNS[mark], `Marked ${mark}`);

/** The children of a row: a picture, three lines of text, and a figure on the right above any signs. */
function rowOf(side, lines, figure, ...signs) {
  const src = side && frameOf(side);
  const [first, second, third] = lines;
  return [
    src ? html("img.cover", { src, alt: "" }) : html("div.cover", {}, side?.video?.width === 0 && "♪"),
    html("div.lines", {}, html("strong", {}, first), html("span", {}, second), html("span.muted", {}, third)),
    html("div.figure", {}, figure, html("div", {}, signs)),
  ];
}

function matchRow(match) {
  const { query, ref, score, edits, seconds } = match;
  const lines = [named(query.video), named(ref.video, findings ? "and" : "from"), [duration(seconds), ...edits].join(" · ")];
  return rowOf(query, lines, score.toFixed(2), markSign(markOf(match)));
}

function markButtons(match) {
  const buttons = Object.entries(MARK_SIGNS).map(([mark, text]) =>
    html(`button.${mark}`, { value: mark, "aria-keyshortcuts": mark[0], onclick: () => toggleMark(match, mark) },
      html("span", { "aria-hidden": true }, `${text} `), capital(mark)));
  watch("match", () => {
    for (const button of buttons) button.setAttribute("aria-pressed", markOf(match) === button.value);
    for (const tag of document.querySelectorAll(".role")) tag.textContent = tag.side.title();
  });
  return html("div.marks", { role: "group", "aria-label": "Is this match right?" }, buttons);
}

function editList({ edits, looked, signal }) {
  const unseen = { title: "Overlays and colours are compared in both files, and in a long report only for some matches" };
  return html("ul.edits", { "aria-label": "Edits" },
    edits.map((edit) => html("li", {}, edit)),
    signal === "both" && html("li.none", {}, "picture and sound agree"),
    looked || signal === "sound" ? !edits.length && html("li.none", {}, "no edits found") : html("li.none", unseen, "overlays and colours not compared"));
}

function matchDetail(match) {
  closePlayer();
  current.match = match;
  const scrub = (share) => player.scrub(share);
  const charts = [
    match.signal !== "picture" && spectrograms(match, scrub),
    timelines(match),
    match.signal !== "sound" && matrix(match, scrub),
  ].filter(Boolean);
  player = new Player(match, (times) => charts.forEach((chart) => chart.move(times)));
  return html("section.card.match", {},
    html("div.heading", {},
      html("h2", {}, `${duration(match.seconds)} ${findings ? "in common" : "copied"}`),
      editList(match),
      html("span.score", {}, "Score ", html("strong", {}, match.score.toFixed(2))),
      markButtons(match)),
    html(`div.evidence.by-${match.signal}`, {}, player.node, charts.map((chart) => chart.node)));
}
