// Times agentic-flow's ReasoningBank library: `upstream.mjs DIST retrieve QUERY...` or `DIST consolidate`.
import { pathToFileURL } from 'node:url';

const [dist, action, ...queries] = process.argv.slice(2);
console.log = () => {};
const bank = await import(pathToFileURL(`${dist}/reasoningbank/index.js`));

const samples = [];
for (const query of action === 'retrieve' ? queries : [null]) {
  const start = performance.now();
  const hits = query === null ? await bank.consolidate() && [] : await bank.retrieveMemories(query, { k: 3 });
  samples.push({ ms: performance.now() - start, ids: hits.map(({ id }) => id) });
}
process.stdout.write(JSON.stringify(samples), () => process.exit(0));
