for (const list of document.querySelectorAll(".failures")) {
  const [search, kind, count] = ["input", "select", "output"].map((name) => list.querySelector(name));
  const rows = [...list.querySelectorAll("details")];
  // The prompts are left out of the search: they name every label, so each row would match.
  const texts = rows.map((row) =>
    [...row.querySelectorAll("summary > span, .opened > :first-child pre")].map((part) => part.textContent).join(" ").toLowerCase(),
  );
  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    rows.forEach((row, at) => {
      row.hidden = !(row.dataset.kinds.includes(kind.value) && words.every((word) => texts[at].includes(word)));
    });
    count.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  };
  list.addEventListener("input", filter);
  filter();
}
