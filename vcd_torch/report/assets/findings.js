// What dedup found: each finding is a table of files, above the evidence for the one that is chosen.

const PART_NAMES = { intro: "Intro", outro: "Outro", excerpt: "Excerpt", sound: "Sound", repeat: "Airing" };
const FILES_AT_FIRST = 8;
const FILES_AT_ONCE = 100;

/** For each column: its text, and the figure of which more is better. */
const FACTS = {
  Picture: [({ width, height }) => width && `${width}×${height}`, ({ width, height }) => width * height],
  Length: [(video) => video.duration && duration(video.duration), (video) => roundedSeconds(video.duration)],
  Size: [({ size }) => size && bytes(size)],
  Modified: [({ modified }) => modified && dateOf(modified)],
  Tracks: [({ tracks, beside }) => [...tracks, ...beside.map((name) => `${name} beside it`)].join(", ")],
};

const secondsOf = ({ start, end }) => end - start;
const partSeconds = (part) => part.appearances.map(secondsOf).sort((a, b) => a - b)[part.appearances.length >> 1];
const partVideos = (part) => [...new Set(part.appearances.map((appearance) => appearance.video))];
const evidenceOf = (files) => files.flatMap((file) => file.evidence);

/** A side of a match that shows this member of a finding. */
function coverOf({ video, evidence }) {
  return evidence.flatMap((match) => [match.query, match.ref]).find((side) => side.video === video);
}

/** A wrong match outweighs the others. */
function verdictOn(evidence) {
  const marks = evidence.map(markOf);
  return marks.includes("wrong") ? "wrong" : marks.length && marks.every(Boolean) ? "right" : null;
}

function factColumns(files) {
  const isGroup = files.every(({ video }) => video.heads || video.member);
  const facts = Object.entries(FACTS).filter(([name, [text]]) => (isGroup || name !== "Tracks") && files.some(({ video }) => text(video)));
  return facts.map(([name, [text, merit]]) => {
    const merits = merit ? files.map(({ video }) => merit(video)).sort((a, b) => b - a) : [];
    const isBest = (video) => isGroup && merits[0] > merits.at(-1) && merit(video) === merits[0];
    return { name, cell: (video) => html(`span.${name.toLowerCase()}${isBest(video) ? ".best" : ""}`, {}, text(video) || "") };
  });
}

/**
 * Each file has a `video` and its `evidence`. `describe` gives its `label`, the label's `kind`, a `remark`, and perhaps
 * `warnings` and `actions`; `heading` gives the card's title and what stands below that. Both follow the review.
 */
function findingDetail(files, heading, describe) {
  const [top, rows, proof, columns] = [html("div.summary"), html("div.files"), html("div"), factColumns(files)];
  const more = html("button.more", { onclick: () => ((listedFiles += FILES_AT_ONCE), draw()) });
  let listedFiles = files.length > FILES_AT_FIRST + 2 ? FILES_AT_FIRST : files.length;
  let chosen = files.find((file) => file.evidence.length) ?? files[0];

  function choose(file, match = file.evidence[0]) {
    chosen = current.file = file;
    listedFiles = Math.max(listedFiles, files.indexOf(file) + 1);
    if (match && match !== current.match) proof.replaceChildren(matchDetail(match));
    draw();
  }

  function evidenceButtons(file) {
    return file.evidence.map((match, place, all) => {
      const onclick = () => {
        choose(file, match);
        proof.querySelector(".screens").scrollIntoView({ block: "nearest" });
      };
      const label = place ? `${place + 1}` : all.length > 1 ? "Evidence 1" : "Evidence";
      return html("button", { "aria-pressed": match === current.match, onclick }, label, markSign(markOf(match)));
    });
  }

  function row(file) {
    const { label, kind, remark, warnings = [], actions = [] } = describe(file);
    const onclick = ({ target }) => target.closest("button") || getSelection().type === "Range" || choose(file);
    return html("div.file", { "aria-current": file === chosen, onclick },
      html(`span.label.${kind}`, {}, label),
      html("div.path", {}, html("span.muted", {}, file.video.folder), html("strong", {}, file.video.name)),
      html("div.facts", {}, columns.map(({ cell }) => cell(file.video))),
      html("div.below", {}, html("div.remark", {}, remark), html("div.buttons", {}, actions, evidenceButtons(file))),
      warnings.length && html("p.warning", { role: "alert" }, warnings.join(" ")));
  }

  function draw() {
    // The buttons are made anew, and the one in the same place takes over the focus.
    const focused = document.activeElement.closest(".file");
    const place = focused && [[...rows.children].indexOf(focused), [...focused.querySelectorAll("button")].indexOf(document.activeElement)];
    const titles = html("div.titles", {}, html("span"), html("span", {}, "File"), columns.map(({ name }) => html("span", {}, name)));
    top.replaceChildren(...heading().filter(Boolean));
    rows.replaceChildren(titles, ...files.slice(0, listedFiles).map(row));
    if (place) rows.children[place[0]].querySelectorAll("button")[place[1]]?.focus();
    more.hidden = listedFiles >= files.length;
    more.textContent = `List more (${grouped(files.length - listedFiles)} left)`;
  }

  current.step = (by) => choose(files[clamp(files.indexOf(chosen) + by, 0, files.length - 1)]);
  current.next = () => {
    const all = files.flatMap((file) => file.evidence.map((match) => [file, match]));
    const next = all.slice(all.findIndex(([, match]) => match === current.match)).find(([, match]) => !markOf(match));
    if (next) choose(...next);
    return Boolean(next);
  };
  rows.style.setProperty("--facts", columns.map(({ name }) => (name === "Tracks" ? "fit-content(24%)" : "auto")).join(" "));
  choose(chosen);
  watchers.set("files", draw);
  return [html("section.card.finding", {}, top, rows, more), proof];
}

function groupRow(group) {
  const { keep, members, duplicates, versions } = group;
  const kinds = [[duplicates, "duplicate"], [versions, "other version"]].filter(([files]) => files.length);
  const kept = keeperOf(keep) ?? keep;
  const lines = [
    named(kept),
    kinds.map(([files, noun]) => count(files.length, noun)).join(", "),
    group.files.slice(0, 6).filter((video) => video !== kept).map((video) => video.id).join(", "),
  ];
  const loses = group.files.some((video) => lossesOf(video).length);
  return rowOf(coverOf({ video: kept, evidence: evidenceOf(members) }) ?? keep, lines, bytes(freedBy(group)),
    loses ? sign("loses", "!", "Something may be lost") : isChanged(group) && sign("changed", "●", "Changed by you"),
    markSign(verdictOn(evidenceOf(members))));
}

function groupDetail(group) {
  function heading() {
    const [removed, changes] = [removedOf(group).length, isChanged(group)];
    const sentences = [
      removed ? `Removing ${count(removed, "file")} would free ${bytes(freedBy(group))}.` : "All of them stay.",
      group.versions.length && !changes && "Other versions stay, since something would be lost with them.",
    ];
    return [
      group.keep.frames && html("img.poster", { src: frameOf(group.keep), alt: "" }),
      html("div", {},
        html("h2", {}, `${count(group.files.length, "file")} with the same ${findings.exact ? "bytes" : "pictures"}`),
        html("p.muted", {}, sentences.filter(Boolean).join(" "))),
      changes && html("button", { onclick: () => resetGroup(group) }, "Back to the proposal"),
    ];
  }

  function describe({ video, reason }) {
    const keeper = keeperOf(video);
    const action = (label, onclick) => html("button", { onclick }, label);
    const isReplaced = video.member?.group === group && keeperOf(group.keep) === video;
    const remarks = video === group.keep
      ? [keeper ? "The proposed keeper" : findings.exact ? "The likeliest original" : "Shows all that the others show"]
      : [isRejected(video) ? "You marked its match as wrong" : reason];
    if (keeper && !group.files.includes(keeper)) remarks.push(`${keeper.id} stays in its place`);
    return {
      label: keeper ? "To remove" : isRejected(video) ? "No copy" : video === group.keep || isReplaced ? "Keeper" : "Stays too",
      kind: keeper ? "goes" : isRejected(video) ? "plain" : "stays",
      remark: remarks.join("; "),
      warnings: lossesOf(video),
      actions: [
        keeper ? action("Keep too", () => toggleKept(video)) : mayGo(video) && action("Remove", () => toggleKept(video)),
        (video === group.keep ? keeper : !isReplaced && mayReplace(group, video)) &&
          action("Keep instead", () => keepInstead(group, video)),
      ].filter(Boolean),
    };
  }

  current.toggleKept = () => toggleKept(current.file.video);
  current.keepInstead = () => keepInstead(group, current.file.video);
  return findingDetail([{ video: group.keep, evidence: [] }, ...group.members], heading, describe);
}

/** Where a finding names a file that goes, the reader should know what stays. */
function withFate(video, remark) {
  const keeper = keeperOf(video);
  return [remark, keeper && `this file is to be removed, and ${keeper.id} stays in its place`].filter(Boolean).join("; ");
}

const headingOf = (title, explanation) => () => [html("div", {}, html("h2", {}, title), html("p.muted", {}, explanation))];

/** Dedup says how much differs, and the evidence where. */
function editsOf({ detail, evidence: [match] }) {
  const retouching = match?.retouching.filter((edit) => !detail.includes(edit)) ?? [];
  return [detail, ...retouching].filter(Boolean).join(", ");
}

function relationRow(relation, word) {
  const { video, source, evidence } = relation;
  const third = [keeperOf(source) && "the source is to be removed", editsOf(relation) || `at ${span(relation)}`];
  return rowOf(coverOf(relation), [named(video), named(source, word), third.filter(Boolean).join(" · ")],
    duration(video.duration), markSign(verdictOn(evidence)));
}

function relationDetail(relation, title, explanation, label, link = "Shared") {
  const files = [
    { ...relation, label, remark: editsOf(relation) },
    { video: relation.source, evidence: [], label: "Source", remark: `${link} from ${clock(relation.start)} to ${clock(relation.end)}` },
  ];
  const describe = ({ video, label, remark }) => ({ label, kind: "plain", remark: withFate(video, remark) });
  return findingDetail(files, headingOf(title, explanation), describe);
}

function partRow(part) {
  const names = part.appearances.slice(0, 5).map(({ video }) => video.id);
  const lines = [PART_NAMES[part.kind], `in ${count(partVideos(part).length, part.kind === "sound" ? "file" : "video")}`, names.join(", ")];
  return rowOf(coverOf(part.appearances[0]), lines, duration(partSeconds(part)), markSign(verdictOn(evidenceOf(part.appearances))));
}

function repeatRow(part) {
  const [first] = part.appearances;
  const lines = [`Group ${findings.shared.indexOf(part) + 1}`, count(part.appearances.length, "airing"), `first in ${first.video.id} at ${clock(first.start)}`];
  return rowOf(coverOf(part.appearances[1]), lines, duration(partSeconds(part)), markSign(verdictOn(evidenceOf(part.appearances))));
}

function partDetail(part) {
  const [number, length] = [partVideos(part).length, duration(partSeconds(part))];
  const heading = part.kind === "sound"
    ? headingOf(`${count(number, "file")} share their sound`, `They have about ${length} of it in common, which makes none removable.`)
    : part.kind === "repeat"
    ? headingOf(`Shown ${part.appearances.length} times`, `It lasts about ${length}, and occurs in ${count(number, "video")}.`)
    : headingOf(`${count(number, "video")} share an ${part.kind}`, `They have about ${length} in common, and otherwise differ.`);
  const describe = (file) => ({ label: PART_NAMES[part.kind], kind: "plain", remark: withFate(file.video, span(file)) });
  return findingDetail(part.appearances, heading, describe);
}
