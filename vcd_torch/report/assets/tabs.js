// The kinds of thing that the list can hold: how each is named, searched, sorted and shown.

const collator = new Intl.Collator("en", { numeric: true });
[...videos]
  .sort((a, b) => collator.compare(a.name, b.name) || collator.compare(a.id, b.id))
  .forEach((video, rank) => (video.rank = rank));

const most = (key) => (a, b) => key(b) - key(a);
const least = (key) => (a, b) => key(a) - key(b);
const byVideo = (role) => (a, b) => a[role].video.rank - b[role].video.rank || a[role].start - b[role].start;

/** The filters by review, for items whose matches `evidence` gives. */
const byMarks = (evidence) => ({
  Any: () => true,
  "Not marked": (item) => !verdictOn(evidence(item)),
  Right: (item) => verdictOn(evidence(item)) === "right",
  Wrong: (item) => verdictOn(evidence(item)) === "wrong",
});
const KEYS = [["↑↓", "move"], ["R", "right"], ["W", "wrong"], ["Space", "play"]];

const MATCHES = {
  title: findings ? "All matches" : "Matches",
  nouns: ["match", "matches"],
  items: matches,
  videosOf: (match) => [match.query.video, match.ref.video],
  orders: {
    "Highest score": most((match) => match.score),
    "Lowest score": least((match) => match.score),
    Longest: most((match) => match.seconds),
    Shortest: least((match) => match.seconds),
    [findings ? "Share of the first" : "Share of query"]: most((match) => match.query.coverage),
    [findings ? "First name" : "Query name"]: byVideo("query"),
    [findings ? "Second name" : "Reference name"]: byVideo("ref"),
  },
  reviews: byMarks((match) => [match]),
  keys: KEYS,
  row: matchRow,
  detail: (match) => [matchDetail(match)],
};

const RELATIONS = {
  nouns: ["pair"],
  reviews: byMarks((relation) => relation.evidence),
  keys: KEYS,
  videosOf: (relation) => [relation.video, relation.source],
  orders: {
    Longest: most((relation) => relation.video.duration),
    Name: least((relation) => relation.video.rank),
    "Source name": least((relation) => relation.source.rank),
  },
};

const SCENES = {
  ...RELATIONS,
  title: "Same scene",
  items: findings?.scenes,
  keys: KEYS.slice(0, 1),
  row: (relation) => relationRow(relation, "beside"),
  detail: (relation) =>
    relationDetail(relation, "Another moment of one scene", "This is a leak but no copy, so it has no match to play.", "Other moment", "The scene shows"),
};

const PARTS = {
  nouns: ["part"],
  videosOf: partVideos,
  orders: { "Most videos": most((part) => part.appearances.length), Longest: most(partSeconds) },
  reviews: byMarks((part) => evidenceOf(part.appearances)),
  keys: [...KEYS, ["←→", "file"]],
  row: partRow,
  detail: partDetail,
};

const REPEATS = {
  ...PARTS,
  title: "Repeats",
  nouns: ["group"],
  items: findings?.shared,
  orders: { "First shown": () => 0, "Most airings": most((part) => part.appearances.length), Longest: most(partSeconds) },
  keys: [...KEYS, ["←→", "airing"]],
  row: repeatRow,
};

const FINDINGS = findings && [
  {
    title: "Duplicates",
    nouns: ["group"],
    items: groups,
    videosOf: (group) => group.files,
    orders: {
      "Most space freed": most((group) => group.freed),
      "Most files": most((group) => group.files.length),
      Name: least((group) => group.keep.rank),
    },
    reviews: {
      ...byMarks((group) => evidenceOf(group.members)),
      Changed: isChanged,
      "Loses something": (group) => group.files.some((video) => lossesOf(video).length),
    },
    keys: [...(findings.exact ? KEYS.slice(0, 1) : KEYS), ["←→", "file"], ["K", "keep or remove"], ["I", "keep instead"]],
    row: groupRow,
    detail: groupDetail,
  },
  {
    ...RELATIONS,
    title: "Contained clips",
    items: findings.contained,
    row: (relation) => relationRow(relation, "in"),
    detail: (relation) =>
      relationDetail(relation, "A clip from a longer video", "Being part of another video makes no file removable.", "Clip"),
  },
  {
    ...RELATIONS,
    title: "Derived work",
    items: findings.derived,
    row: (relation) => relationRow(relation, "from"),
    detail: (relation) =>
      relationDetail(relation, "A video made from another", "Neither can stand in for the other.", "Derived"),
  },
  { ...PARTS, title: "Shared parts", items: findings.shared },
  ...(report.bySound ? [{ ...PARTS, title: "Shared sound", items: findings.sound }] : []),
  ...(findings.scenes.length ? [SCENES] : []),
];

const TABS = !findings ? [MATCHES] : findings.repeats ? [REPEATS, MATCHES] : findings.exact ? FINDINGS.slice(0, 1) : [...FINDINGS, MATCHES];
