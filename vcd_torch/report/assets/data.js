// Reads what document.py wrote, and turns its numbers into references.

const report = JSON.parse(byId("data").textContent);
const storedFrames = byId("frames").textContent;
for (const id of ["data", "frames"]) byId(id).remove();
const { videos, matches, findings } = report;
const groups = findings?.groups ?? [];

// Dedup has no queries: it compares the files of a collection with one another.
const SIDES = findings?.repeats ? ["Later", "Earlier"] : findings ? ["One file", "The other"] : ["Query", "Reference"];
const TITLES = { query: () => SIDES[0], ref: () => SIDES[1] };

videos.forEach((video, number) => Object.assign(video, { number, sides: [], searchable: video.id.toLowerCase() }));
// A page that came from a server may not play files.
if (location.protocol !== "file:") for (const video of videos) video.url = null;
matches.forEach((match, number) => {
  for (const role of ["query", "ref"]) {
    const side = Object.assign(match[role], { role, title: TITLES[role], video: videos[match[role].video] });
    side.seconds = side.end - side.start;
    side.coverage = Math.min(1, side.seconds / side.video.duration);
    side.video.sides.push(side);
  }
  // What was copied is the reference's time, at whatever speed. A still matches all of its like, however long.
  const { query, ref, still, retouching } = match;
  const seconds = still ? Math.min(query.seconds, ref.seconds) : ref.seconds;
  const copied = { video: ref.video, start: ref.start, end: ref.start + seconds };
  Object.assign(match, { number, seconds, copied, looked: Boolean(retouching), retouching: retouching ?? [] });
  match.edits.push(...match.retouching);
});

/** Names the two sides of each match in the evidence. The titles are functions, since a review changes them. */
function entitle({ video, evidence }, own, other) {
  for (const { query, ref } of evidence) for (const side of [query, ref]) side.title = side.video === video ? own : other;
}

if (findings) {
  const { contained, derived, scenes, shared, sound } = findings;
  for (const group of groups) group.members = [...group.versions, ...group.duplicates];
  const members = [...groups.flatMap((group) => group.members), ...[...shared, ...sound].flatMap((part) => part.appearances)];
  for (const member of [...members, ...contained, ...derived, ...scenes]) {
    member.video = videos[member.video];
    member.evidence = member.evidence.map((number) => matches[number]);
  }
  for (const [relations, title] of [[contained, "Clip"], [derived, "Derived work"], [scenes, "Other moment"]]) {
    for (const relation of relations) {
      relation.source = videos[relation.source];
      entitle(relation, () => title, () => "Source");
    }
  }
  for (const group of groups) {
    group.keep = Object.assign(videos[group.keep], { heads: group });
    group.files = [group.keep, ...group.members.map((member) => member.video)];
    for (const member of group.duplicates) member.isDuplicate = true;
    for (const member of group.members) {
      Object.assign(member, { group }).video.member = member;
      entitle(member, () => titleIn(group, member.video), () => titleIn(group, group.keep));
    }
  }
}

/** The address of a side's stored frame, by default the middle one; null if it has none. */
function frameOf({ frames = [] }, moment = frames.length >> 1) {
  if (!frames.length) return null;
  const [start, end] = report.frameStarts.slice(frames[moment], frames[moment] + 2);
  return `data:image/jpeg;base64,${storedFrames.slice(start, end)}`;
}

/** The time in each video at a share of the way through the query's stretch. */
function timesAt({ query, ref, reversed }, share) {
  return { query: query.start + share * query.seconds, ref: ref.start + (reversed ? 1 - share : share) * ref.seconds };
}

const shareAt = ({ query }, time) => clamp((time - query.start) / query.seconds || 0, 0, 1);

/** Seconds that these stretches cover, counting overlaps once. */
function covered(stretches) {
  let [total, reached] = [0, 0];
  for (const { start, end } of [...stretches].sort((a, b) => a.start - b.start)) {
    total += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return total;
}

/** The name of a side's part in its match. */
const roleTag = (side) => Object.assign(html(`span.role.${side.role}`, {}, side.title()), { side });

const factsOf = ({ width, height, duration: seconds, size }) =>
  [width && `${width}×${height}`, duration(seconds), size && bytes(size)].filter(Boolean).join(" · ");
