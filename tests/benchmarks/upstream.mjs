// Times agentic-flow's ReasoningBank library: `upstream.mjs DIST retrieve` or `DIST consolidate`.
// Each line of stdin is a query in JSON, and is answered by one line.
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';

const [dist, action] = process.argv.slice(2);
console.log = () => {};
const bank = await import(pathToFileURL(`${dist}/reasoningbank/core/${action}.js`));

for await (const line of createInterface({ input: process.stdin })) {
  const start = performance.now();
  let hits = [];
  if (action === 'consolidate') await bank.consolidate();
  else hits = await bank.retrieveMemories(JSON.parse(line), { k: 3 });
  const sample = { ms: performance.now() - start, ids: hits.map(({ id }) => id) };
  await new Promise((written) => process.stdout.write(`${JSON.stringify(sample)}\n`, written));
}
process.exit(0);
