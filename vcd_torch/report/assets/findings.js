// What dedup found: each finding is a table of files, above the evidence for the one that is chosen.

const PART_NAMES = { intro: "Intro", outro: "Outro", excerpt: "Excerpt" };
const FILES_AT_ONCE = 100;

const secondsOf = ({ start, end }) => end - start;
const partSeconds = (part) => part.appearances.map(secondsOf).sort((a, b) => a - b)[part.appearances.length >> 1];
const partVideos = (part) => [...new Set(part.appearances.map((appearance) => appearance.video))];

/** A side of a match that shows this member of a finding. */
function coverOf({ video, evidence }) {
  return evidence.flatMap((match) => [match.query, match.ref]).find((side) => side.video === video);
}

/** Each file has a `video`, a `label`, a `remark`, and perhaps `evidence`. */
function findingDetail(title, explanation, files) {
  const proof = html("div");
  const rows = html("div.files");
  const more = html("button.more", { onclick: () => extend() });
  const first = files.find((file) => file.evidence?.length);

  function choose(button, match) {
    rows.querySelector("[aria-pressed=true]")?.setAttribute("aria-pressed", false);
    button.setAttribute("aria-pressed", true);
    proof.replaceChildren(matchDetail(match));
  }

  function evidenceButtons(file) {
    return (file.evidence ?? []).map((match, place, all) => {
      const label = place ? `${place + 1}` : all.length > 1 ? "Evidence 1" : "Evidence";
      const button = html("button", { "aria-pressed": false, onclick: () => choose(button, match) }, label);
      if (file === first && !place) choose(button, match);
      return button;
    });
  }

  function extend() {
    for (const file of files.slice(rows.childElementCount, rows.childElementCount + FILES_AT_ONCE)) {
      rows.append(html("div.file", {},
        html(`span.label${file.kept ? ".kept" : ""}`, {}, file.label),
        html("div", {}, html("strong.path", {}, file.video.id), html("span.muted", {}, factsOf(file.video))),
        html("div.remark", {}, file.remark),
        html("div.buttons", {}, evidenceButtons(file))));
    }
    const left = files.length - rows.childElementCount;
    more.hidden = !left;
    more.textContent = `List more (${grouped(left)} left)`;
  }

  extend();
  return [
    html("section.card.finding", {}, html("h2", {}, title), html("p.muted", {}, explanation), rows, more),
    proof,
  ];
}

function groupRow({ keep, duplicates, versions, freed }) {
  const others = [...duplicates, ...versions];
  const kinds = [[duplicates, "duplicate"], [versions, "other version"]].filter(([files]) => files.length);
  const lines = [
    keep.name,
    kinds.map(([files, noun]) => count(files.length, noun)).join(", "),
    others.slice(0, 5).map(({ video }) => video.name).join(", "),
  ];
  return rowOf(coverOf(others[0]), lines, bytes(freed));
}

function groupDetail({ keep, duplicates, versions, freed }) {
  const sentences = [
    duplicates.length && `Removing the ${duplicates.length > 1 ? "duplicates" : "duplicate"} would free ${bytes(freed)}.`,
    versions.length && `The other ${versions.length > 1 ? "versions stay" : "version stays"}, since something would be lost.`,
  ];
  return findingDetail(
    `${count(duplicates.length + versions.length + 1, "file")} with the same pictures`,
    sentences.filter(Boolean).join(" "),
    [
      { video: keep, label: "Keep", kept: true, remark: "Shows all that the others show" },
      ...versions.map((file) => ({ ...file, label: "Keep too", kept: true, remark: file.reason })),
      ...duplicates.map((file) => ({ ...file, label: "Duplicate", remark: file.reason })),
    ],
  );
}

function relationRow(relation, word) {
  const lines = [relation.video.name, `${word} ${relation.source.name}`, relation.detail];
  return rowOf(coverOf(relation), lines, duration(secondsOf(relation)));
}

function relationDetail(relation, title, explanation, label) {
  return findingDetail(title, explanation, [
    { ...relation, label, remark: relation.detail },
    { video: relation.source, label: "Source", remark: span(relation) },
  ]);
}

function partRow(part) {
  const names = part.appearances.slice(0, 5).map(({ video }) => video.name);
  const lines = [PART_NAMES[part.kind], `in ${count(partVideos(part).length, "video")}`, names.join(", ")];
  return rowOf(coverOf(part.appearances[0]), lines, duration(partSeconds(part)));
}

function partDetail(part) {
  return findingDetail(
    `${count(partVideos(part).length, "video")} share an ${part.kind}`,
    `They have about ${duration(partSeconds(part))} in common, and otherwise differ.`,
    part.appearances.map((file) => ({ ...file, label: PART_NAMES[part.kind], remark: span(file) })),
  );
}
