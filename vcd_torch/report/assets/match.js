// One match: its row in the list, and its evidence in full.

let player = null;

function closePlayer() {
  player?.close();
  player = null;
}

/** The children of a row: a picture, three lines of text, and a figure on the right. */
function rowOf(side, lines, figure) {
  const src = side && frameOf(side);
  const [first, second, third] = lines;
  return [
    src ? html("img.cover", { src, alt: "" }) : html("div.cover"),
    html("div.lines", {}, html("strong", {}, first), html("span", {}, second), html("span.muted", {}, third)),
    html("span.figure", {}, figure),
  ];
}

function matchRow({ query, ref, score, edits }) {
  const source = `${findings ? "and" : "from"} ${ref.video.name}`;
  return rowOf(query, [query.video.name, source, [duration(query.seconds), ...edits].join(" · ")], score.toFixed(2));
}

function matchDetail(match) {
  closePlayer();
  const charts = [timelines(match), matrix(match, (share) => player.seek(share))];
  player = new Player(match, (times) => charts.forEach((chart) => chart.move(times)));
  const edits = match.edits.map((edit) => html("li", {}, edit));
  return html("section.card.match", {},
    html("div.heading", {},
      html("h2", {}, `${duration(match.query.seconds)} ${findings ? "in common" : "copied"}`),
      html("ul.edits", { "aria-label": "Edits" }, edits.length ? edits : html("li.none", {}, "no edits found")),
      html("span.score", {}, "Score ", html("strong", {}, match.score.toFixed(2)))),
    html("div.evidence", {}, player.node, charts.map((chart) => chart.node)));
}
