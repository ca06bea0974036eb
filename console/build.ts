// Builds the console, and compares the result with the files in the server crate. With --write, replaces them.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';

const HERE = import.meta.dirname;
const BUILT = join(HERE, '../crates/acpd-server/src/console/built');
const FIRST_LOAD_BYTES = 150_000;
const LOADED_LATER = new Set(['assets/highlight.js', 'assets/licenses.txt']);

function filesUnder(directory: string): Map<string, Buffer> {
  const found = readdirSync(directory, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = found.map((entry) => join(entry.parentPath, entry.name));
  return new Map(paths.map((path) => [relative(directory, path), readFileSync(path)]));
}

/** The licence of each package that has code in the bundles. */
function licenses(inputs: string[]): string {
  const names = new Set(inputs.flatMap((path) => /.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
  const texts = [...names].toSorted().flatMap((name) => {
    const files = readdirSync(join(HERE, name)).filter((file) => /^licen[cs]e/i.test(file));
    if (files.length === 0) throw new Error(`${name} has no licence file`);
    const heading = `=== ${name.replace(/.*node_modules\//, '')} ===`;
    return files.toSorted().map((file) => `${heading}\n\n${readFileSync(join(HERE, name, file), 'utf8').trim()}\n`);
  });
  return texts.join('\n');
}

const { outputFiles, metafile } = await build({
  absWorkingDir: HERE,
  entryPoints: {
    'assets/app': 'src/main.tsx',
    'assets/highlight': 'src/highlight.ts',
    sw: 'src/worker/sw.ts',
  },
  outdir: BUILT,
  bundle: true,
  minify: true,
  format: 'esm',
  target: ['chrome123', 'firefox121', 'safari17.5'],
  legalComments: 'none',
  metafile: true,
  write: false,
});
const files = filesUnder(join(HERE, 'static'));
for (const { path, contents } of outputFiles) files.set(relative(BUILT, path), Buffer.from(contents));
files.set('assets/licenses.txt', Buffer.from(licenses(Object.keys(metafile.inputs))));

if (process.argv.includes('--write')) {
  rmSync(BUILT, { recursive: true, force: true });
  for (const [path, bytes] of files) {
    mkdirSync(dirname(join(BUILT, path)), { recursive: true });
    writeFileSync(join(BUILT, path), bytes);
  }
}

const kept = filesUnder(BUILT);
const differs = (path: string): boolean => !kept.get(path)?.equals(files.get(path) ?? Buffer.of());
const stale = [...new Set([...files.keys(), ...kept.keys()])].filter(differs);
if (stale.length > 0) {
  console.error(`Stale built files: ${stale.join(', ')}. Run console/check --write, and commit them.`);
  process.exitCode = 1;
}

const firstLoad = [...files].reduce(
  (sum, [path, bytes]) => sum + (LOADED_LATER.has(path) ? 0 : gzipSync(bytes).length),
  0,
);
console.log(`First load: ${firstLoad} bytes compressed, of at most ${FIRST_LOAD_BYTES}`);
if (firstLoad > FIRST_LOAD_BYTES) process.exitCode = 1;
