// The files that the page saves. results/review.py reads the decisions.

const DECISIONS_NAME = "decisions.json";

function download(name, type, ...parts) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const markRecord = ({ query, ref }) => ({
  query: query.video.file,
  ref: ref.video.file,
  query_start: query.start,
  query_end: query.end,
  ref_start: ref.start,
  ref_end: ref.end,
});

/** A file that is no copy of the keeper is none of the others in its group either. */
function impliedRejections(group) {
  const whole = (video) => ({ video, start: 0, end: video.duration });
  const others = group.members.map((member) => member.video);
  const staying = [group.keep, ...others.filter((video) => !isRejected(video))];
  return others
    .filter((video) => isRejected(video) && !staying.some((other) => other.file.digest === video.file.digest))
    .flatMap((video) => staying.slice(1).map((other) => markRecord({ query: whole(video), ref: whole(other) })));
}

const removable = () => groups.flatMap(removedOf);

function decisions() {
  const { earlier } = report;
  const marked = (mark) => matches.filter((match) => markOf(match) === mark).map(markRecord);
  const chosenAmong = groups.filter(isChanged).flatMap((group) => group.files);
  const overruled = new Set(chosenAmong.map(({ file }) => file.digest || file.path));
  const removal = (video) => {
    const [keeper, { member }] = [keeperOf(video), video];
    return { file: video.file, keeper: keeper.file, chosen: !isProposed(video) || member.chosen || keeper !== member.group.keep };
  };
  return {
    ...earlier,
    right: [...earlier.right, ...marked("right")],
    wrong: [...earlier.wrong, ...marked("wrong"), ...groups.flatMap(impliedRejections)],
    keep: [
      ...earlier.keep.filter((file) => !overruled.has(file.digest || file.path)),
      ...[...new Set(chosenAmong)].filter((video) => !keeperOf(video)).map((video) => video.file),
    ],
    remove: findings ? removable().map(removal) : earlier.remove,
  };
}

function saveDecisions() {
  download(DECISIONS_NAME, "application/json", JSON.stringify(decisions(), null, 1), "\n");
  changed(false);
}

function exportMatches(chosen) {
  const withMark = (line, mark) => `${line.slice(0, -1)},${mark ?? ""}\n`;
  const [heading, ...rows] = JSON.parse(byId("csv").textContent);
  const lines = chosen.map((match) => withMark(rows[match.number], markOf(match)));
  download("matches.csv", "text/csv", withMark(heading, "mark"), lines.join(""));
}

/** Gives the files that it had to leave out: a name with a line break would be read as two. */
function exportRemovable() {
  const isBroken = ({ file }) => /[\n-\r\x1c-\x1e\x85\u2028\u2029]/.test(file.path);
  const paths = new Set(removable().filter((video) => !isBroken(video)).map(({ file }) => `${file.path}\n`));
  // Python gives each byte of a name that is not UTF-8 as a lone surrogate.
  const pieces = [...paths].join("").split(/([\udc80-\udcff])/u);
  const parts = pieces.map((piece, at) => (at % 2 ? Uint8Array.of(piece.charCodeAt(0) & 0xff) : piece));
  download("remove.txt", "text/plain", ...parts);
  return removable().filter(isBroken);
}
