// The agents that can run, as agentic-flow's own loader sees them.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { basename, dirname, join, sep } from 'node:path';

/** The loader wants UTF-8, LF and `---` as the first three bytes. Editors save other things. */
function tidy(bytes) {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  return `${new TextDecoder(encoding).decode(bytes)}\n`
    .replace(/\r\n?/g, '\n')
    .replace(/^\s*---[ \t]*\n([\s\S]*?)\n---[ \t]*\n/, (_, header) => {
      // It also reads a YAML block scalar as the text "|".
      const folded = header.replace(/: *[|>][+-]?((?:\n +.*)+)/g, (_, lines) => `:${lines.replace(/\n +/g, ' ')}`);
      return `---\n${folded.replace(/(?<![ \t])[ \t]+$/gm, '')}\n---\n`;
    });
}

/** Returns a function that lists the agents, and the local files that are not one. */
export async function loadCatalogue(upstream) {
  const localFolder = join(process.cwd(), '.claude', 'agents') + sep;
  const localFiles = new Set();
  const { readFileSync } = fs;
  fs.readFileSync = (path, ...rest) => {
    if (typeof path !== 'string' || !path.startsWith(localFolder)) return readFileSync(path, ...rest);
    localFiles.add(path);
    return tidy(readFileSync(path));
  };
  syncBuiltinESMExports();

  const { listAgents } = await upstream.load('utils/agentLoader.js');
  return () => {
    const agents = listAgents().map(({ name, description, filePath, systemPrompt }) => ({
      name,
      description,
      category: basename(dirname(filePath)),
      source: localFiles.has(filePath) ? 'local' : 'package',
      path: filePath,
      systemPrompt,
    }));
    const skipped = [...localFiles].filter((file) => !agents.some(({ path }) => path === file));
    return { agents, skipped };
  };
}
