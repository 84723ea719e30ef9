// The configs.

function showConfig(run) {
  const value = (one, key) => code(one.settings.get(key) ?? NONE), keys = report.differing;
  // Whichever is fewer, runs or keys, becomes the columns.
  const differences = () => keys.length < runs.length
    ? table(runs, [["Run", named, true], ...keys.map((key) => [code(key), (one) => value(one, key), true])])
    : table(keys, [["Key", keyCode, true], ...runs.map((one) => [named(one), (key) => value(one, key), true])]);
  fill("config",
    head(runs.length > 1 ? "Differences between the configs" : "Config"),
    runs.length > 1 && (keys.length ? differences() : note("These runs have the same config.")),
    folded(`The whole config of ${run.name}`, () => table([...run.settings.keys()], [["Key", keyCode, true], ["Value", (key) => value(run, key), true]])));
}
