// Runs a panel's transformations with Grafana's own code, and prints the table that it would draw.
// It reads {"panel": …, "series": {refId: Prometheus's result}} from standard input.

const { readFileSync } = require("node:fs");
const { JSDOM } = require("jsdom");

const { window } = new JSDOM("", { url: "http://localhost/", pretendToBeVisual: true });
window.matchMedia = () => ({ matches: false, addEventListener() {}, addListener() {} });
for (const name of Object.getOwnPropertyNames(window)) {
  if (!(name in globalThis) || name.endsWith("Event")) globalThis[name] = window[name];
}
// The query editor's parts are made for a bundler, and play no part here.
require.extensions[".css"] = () => {};
require.cache[require.resolve("monaco-promql")] = {
  exports: { promLanguageDefinition: {} },
  loaded: true,
};

const data = require("@grafana/data");
const { transformV2 } = require("@grafana/prometheus");

const { panel, series } = JSON.parse(readFileSync(0, "utf8"));
const frames = Object.entries(series).flatMap(([refId, all]) =>
  all.map(({ metric, value: [seconds, value] }) =>
    data.toDataFrame({
      refId,
      meta: { custom: { resultType: "vector" } },
      fields: [
        { name: "Time", type: "time", values: [seconds * 1000] },
        { name: "Value", type: "number", labels: metric, values: [Number(value)] },
      ],
    }),
  ),
);
const tables = transformV2({ data: frames }, { targets: panel.targets }, {}).data;

const registered = (transformation) => ({ id: transformation.id, transformation });
const transformers = new Set(Object.values(data.standardTransformers));
data.standardTransformersRegistry.setInit(() => [...transformers].map(registered));
data.transformDataFrame(panel.transformations, tables).subscribe((all) => {
  const columns = (frame) =>
    frame.fields.map((field) => [data.getFieldDisplayName(field, frame), field.values]);
  console.log(JSON.stringify(all.map((frame) => Object.fromEntries(columns(frame)))));
  process.exit();
});
