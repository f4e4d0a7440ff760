// What the reader has decided: marks on matches, and which files of a group stay. The browser remembers it.

const STORAGE_KEY = `vcd-review-${report.id}`;

const review = {
  /** "right" or "wrong", by the match's number. */
  marks: {},
  /** "keep" or "remove", by the video's number, where the reader has chosen. */
  choices: {},
  unsaved: false,
};
const watchers = new Map();
/** By group, until the next change. */
const standIns = new Map();
let isRemembered = true;

/** Calls `draw` now and after every change, in place of the last one of that name. */
function watch(name, draw) {
  watchers.set(name, draw);
  draw();
}

function redraw() {
  standIns.clear();
  for (const draw of watchers.values()) draw();
}

function recall() {
  for (const match of matches) if (match.mark) review.marks[match.number] = match.mark;
  try {
    Object.assign(review, JSON.parse(localStorage.getItem(STORAGE_KEY)));
  } catch {
    isRemembered = false;
  }
}

function changed(unsaved = true) {
  review.unsaved = unsaved;
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(review));
  } catch {
    isRemembered = false;
  }
  redraw();
}

recall();
addEventListener("storage", ({ key }) => {
  if (key !== STORAGE_KEY) return;
  recall(); // the same report in another tab
  redraw();
});
addEventListener("beforeunload", (event) => review.unsaved && !isRemembered && event.preventDefault());

const markOf = (match) => review.marks[match.number];

/** The same mark again takes it off. */
function toggleMark(match, mark) {
  if (markOf(match) === mark) delete review.marks[match.number];
  else review.marks[match.number] = mark;
  changed();
}

// A video is the `member` of at most one group, and `heads` at most one. A version with duplicates of its own does both.

const isRejected = ({ member }) => Boolean(member?.evidence.some((match) => markOf(match) === "wrong"));
const isProposed = ({ member }) => Boolean(member?.isDuplicate);
const choiceOf = (video) => review.choices[video.number];
const isUnwanted = (video) =>
  !video.mustStay && !isRejected(video) && (choiceOf(video) ? choiceOf(video) === "remove" : isProposed(video));

/** The file that would stay in this one's place, if there is one. No file goes without it. */
function standInFor(video) {
  const isOther = (other) => other.file.path !== video.file.path;
  return standInsOf(video.heads).find(isOther) ?? standInsOf(video.member?.group).find(isOther) ?? null;
}

/** The proposed keeper first, and then those that the reader chose. */
function standInsOf(group) {
  if (group && !standIns.has(group)) {
    const others = group.members.map((member) => member.video).filter((video) => !isRejected(video));
    const ranked = [group.keep, ...others.filter(choiceOf), ...others.filter((video) => !choiceOf(video))];
    standIns.set(group, ranked.filter((video) => !isUnwanted(video) && !video.isLink));
  }
  return standIns.get(group) ?? [];
}

const keeperOf = (video) => (isUnwanted(video) ? standInFor(video) : null);
const mayGo = (video) => !video.mustStay && !isRejected(video) && Boolean(standInFor(video));
const mayReplace = (group, video) => video !== group.keep && !group.keep.mustStay && !video.isLink && !isRejected(video);
const isChanged = (group) => group.files.some(choiceOf);
const removedOf = (group) => group.files.filter((video) => keeperOf(video) && (video.member?.group ?? group) === group);

function titleIn(group, video) {
  if (keeperOf(video)) return "Duplicate";
  if (video === (keeperOf(group.keep) ?? group.keep)) return "Keeper";
  return isRejected(video) ? "No copy" : isProposed(video) ? "Stays too" : "Other version";
}

function freedBy(group) {
  const removed = removedOf(group);
  const isAsProposed = removed.length === group.duplicates.length && removed.every(isProposed);
  return isAsProposed ? group.freed : sum(removed.map((video) => (video.isLink ? 0 : video.size)));
}

function toggleKept(video) {
  const goes = Boolean(keeperOf(video));
  if (!goes && !mayGo(video)) return;
  if (goes === isProposed(video)) review.choices[video.number] = goes ? "keep" : "remove";
  else delete review.choices[video.number];
  changed();
}

function resetGroup(group, choices = {}) {
  for (const video of group.files) delete review.choices[video.number];
  Object.assign(review.choices, choices);
  changed();
}

function keepInstead(group, video) {
  if (video === group.keep) resetGroup(group);
  else if (mayReplace(group, video)) resetGroup(group, { [video.number]: "keep", [group.keep.number]: "remove" });
}

/** What is lost with a file that goes by the reader's choice. */
function lossesOf(video) {
  const [keeper, member] = [keeperOf(video), video.member];
  if (!keeper) return [];
  const hasBytesOf = (one, other) => one.file.sha256 && one.file.sha256 === other.file.sha256;
  const { group } = keeper.member ?? {};
  if (group && (video === group.keep || hasBytesOf(video, group.keep)) && keeper.lacks.length) {
    return [`Removing it loses ${listed(keeper.lacks)}, which ${keeper.name} lacks.`];
  }
  if (video.heads && group === video.heads) return [];
  const losses = member.isDuplicate || member.chosen ? [] : [`Removing it loses something: ${member.reason}.`];
  const proposed = member.group.keep;
  if (keeper !== proposed && !hasBytesOf(keeper, proposed) && !hasBytesOf(keeper, video) && keeper.lacks.length) {
    losses.push(`It was compared with ${proposed.name}, and may have something that ${keeper.name} lacks.`);
  }
  return losses;
}
