// The top of the page: what was checked, the totals, and the buttons that save a review.

function scope() {
  const made = `Made ${dateOf(report.made)}.`;
  if (!findings || findings.repeats) return `${made} ${report.bySound ? "Pictures and sound were compared." : "Only pictures were compared, not sound."}`;
  const { exact, leaks, leaksThatStay } = findings;
  const leaking = leaksThatStay
    ? ` ${count(leaks, "leak")}, of which ${grouped(leaksThatStay)} cannot be deleted without loss; --format leaks lists all.`
    : "";
  const compared = exact ? "Only bytes were compared" : "Duplicates were compared by pictures, sound, further tracks and tags";
  return `${made} ${compared}. ${report.bySound ? "Shared sound was looked for. " : ""}No file was changed.${leaking}`;
}

/** Matches that were marked as wrong do not count. */
function totals() {
  const checked = { "Videos checked": grouped(report.checked) };
  if (findings?.repeats) {
    const airings = findings.shared.flatMap((part) => part.appearances);
    return { ...checked, Groups: grouped(findings.shared.length), Airings: grouped(airings.length) };
  }
  if (findings) {
    return { ...checked, "Files to remove": grouped(removable().length), "Space to free": bytes(sum(groups.map(freedBy))) };
  }
  const standing = matches.filter((match) => markOf(match) !== "wrong");
  const byReference = Map.groupBy(standing.map((match) => match.copied), (stretch) => stretch.video);
  return {
    ...checked,
    "With a copy": grouped(new Set(standing.map((match) => match.query.video)).size),
    "References copied": grouped(byReference.size),
    "Time copied": duration(sum([...byReference.values()].map(covered))),
  };
}

/** The lines are made only if the reader opens it. */
function notice(kind, summary, entries, line) {
  if (!entries.length) return;
  const lines = html("ul", { tabindex: 0 });
  const ontoggle = () => {
    if (!lines.childElementCount) for (const entry of entries) lines.append(html("li", {}, line(entry)));
  };
  byId("problems").append(html(`details.notice.${kind}`, { ontoggle }, html("summary", {}, summary), lines));
}

function showHeader() {
  const { skipped, damaged, unmatched } = report;
  const problem = ({ path, reason }) => [html("strong", {}, path), ` ${reason}`];
  document.title = byId("title").textContent = findings?.repeats ? "Repeats report" : findings ? "Duplicate video report" : "Video copy report";
  byId("scope").textContent = scope();
  watch("totals", () => {
    const figures = Object.entries(totals()).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));
    byId("totals").replaceChildren(...figures);
  });
  notice("problem", `${count(skipped.length, "file was", "files were")} skipped`, skipped, problem);
  notice("problem", `${count(damaged.length, "file is", "files are")} damaged; readable parts were used`, damaged, problem);
  notice("plain", `${count(unmatched.length, "video has", "videos have")} no match`, unmatched, (name) => name);
}

function advise(...children) {
  const close = html("button", { "aria-label": "Close", onclick: () => (byId("advice").hidden = true) }, "×");
  byId("advice").replaceChildren(html("span", {}, children), close);
  byId("advice").hidden = false;
}

function adviseOnDecisions() {
  const code = (text) => html("code", {}, text);
  const losing = removable().filter((video) => lossesOf(video).length).length;
  advise(
    losing && `Something may be lost with ${count(losing, "file")} that you chose to remove. `,
    ...(removable().length ? ["To move the files aside, run ", code(`vcd move ${DECISIONS_NAME} --to aside`), ". "] : []),
    "To have the next run follow these decisions, add ", code(`--decisions ${DECISIONS_NAME}`), ".");
}

/** `inList` gives the matches that the filters leave. */
function showReview(inList) {
  const menu = byId("export");

  function entry(label, items, onclick) {
    const button = html("button", { onclick: () => ((menu.open = false), onclick(items)) },
      label, html("span.badge", {}, grouped(items.length)));
    button.disabled = !items.length;
    return button;
  }

  function exportList() {
    const left = exportRemovable().map((video) => video.id);
    if (left.length) advise(`The list leaves out names with a line break, which vcd move can take: ${left.join(", ")}`);
  }

  function fillMenu() {
    byId("exports").replaceChildren(...[
      findings && !findings.repeats && entry("Files to remove, as a list", removable(), exportList),
      matches.length && entry("Matches marked right, as CSV", matches.filter((m) => markOf(m) === "right"), exportMatches),
      matches.length && entry("Listed matches not marked wrong, as CSV", inList().filter((m) => markOf(m) !== "wrong"), exportMatches),
    ].filter(Boolean));
  }

  menu.firstElementChild.onclick = fillMenu;
  addEventListener("click", ({ target }) => menu.contains(target) || (menu.open = false));
  addEventListener("keydown", ({ key }) => key === "Escape" && (menu.open = false));
  byId("save").onclick = () => {
    saveDecisions();
    adviseOnDecisions();
  };
  watch("progress", () => {
    const marks = Object.values(review.marks);
    const counts = ["right", "wrong"].map((mark) => [marks.filter((one) => one === mark).length, mark]);
    const altered = groups.filter(isChanged).length;
    byId("progress").textContent = [
      ...counts.map(([number, mark]) => number && `${grouped(number)} ${mark}`),
      altered && `${count(altered, "group")} changed`,
      review.unsaved && (isRemembered ? "not saved to a file" : "lost unless you save"),
    ].filter(Boolean).join(" · ");
    menu.open = false;
  });
}
