// Starts the page. A section that is out of sight costs next to nothing.

const inView = new Set();
const isInView = (id) => inView.has(id);

const hurryStatus = repeat(0.5, async () => {
  const wasLive = !lost && run?.is_live;
  await followStatus();
  const isLive = !lost && run?.is_live;
  if (isLive && !wasLive) downloads.formats = null;  // a resume may bring another kind of policy
  if (isLive !== wasLive || !list.answer) (list.catchesUp = true), hurryLearning(), hurryEpisodes();
});
const hurryLearning = repeat(2, followLearning);
const hurryEpisodes = repeat(2, followEpisodes);
repeat(0.125, followScope);
repeat(0.25, async () => doubtOldStatus());

const onSight = { scope: redrawScope, learning: hurryLearning, episodes: hurryEpisodes, downloads: askForFormats };
const sight = new IntersectionObserver((changes) => {
  for (const { target: { id }, isIntersecting } of changes) isIntersecting ? (inView.add(id), onSight[id]()) : inView.delete(id);
});

showNow();
showEpisodes();
showDownloads();
for (const id of Object.keys(onSight)) sight.observe(byId(id));
