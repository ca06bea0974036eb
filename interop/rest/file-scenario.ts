// The differential test's calls to the file routes, whose answers must agree in every value.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Probe } from './probe.ts';

const TEXTS = {
  'plain.txt': 'one\ntwo\nthree\n',
  'crlf.txt': 'one\r\ntwo\r\nthree\r\n',
  'bom.txt': '\ufeffone\ntwo\n',
  'unended.txt': 'one\n\nzwölf 😀',
  'empty.txt': '',
  'src/a b.ts': 'let a;\n',
  'skipped.log': 'ignored\n',
};

export async function files(probe: Probe): Promise<void> {
  const root = join(probe.sandbox.workspace, 'files');
  mkdirSync(join(root, 'src'), { recursive: true });
  for (const [name, text] of Object.entries(TEXTS)) writeFileSync(join(root, name), text);
  writeFileSync(join(root, 'binary'), Buffer.from([0, 1, 2, 255]));
  writeFileSync(join(root, 'large.txt'), 'a line of text\n'.repeat(30_000));
  symlinkSync(probe.sandbox.write('outside.txt', 'secret'), join(root, 'out'));
  symlinkSync('plain.txt', join(root, 'in'));
  const get = (query: string) => probe.call(query, `GET ${query.replace('=@', '=files/')}`, { exact: true });
  for (const name of Object.keys(TEXTS).map(encodeURIComponent)) {
    for (const window of ['', '&line=2&limit=1', '&line=2', '&maxBytes=5']) await get(`/file?path=@${name}${window}`);
  }
  const { nextCursor } = await get('/file?path=@large.txt&limit=2');
  await probe.call('/file by cursor', `GET /file?path=files/large.txt&limit=1&cursor=${nextCursor}`, { exact: true });
  for (const route of ['/file', '/file/bytes', '/stat', '/list']) {
    for (const path of ['@binary', '@src', '@none', '@out', '@in', '../outside.txt', ''])
      await get(`${route}?path=${path}`);
  }
  const more = `/file /file?path=@plain.txt&line=0 /file?path=@plain.txt&line=9 /file?path=@plain.txt&maxBytes=x
    /file?path=@plain.txt&maxBytes=262145 /file?path=@plain.txt&cursor=x /file/bytes?path=@plain.txt&offset=4&maxBytes=3
    /file/bytes?path=@plain.txt&offset=99 /file/bytes?path=@plain.txt&offset=-1 /list?path=files
    /list?path=files&includeIgnored=1 /glob /glob?pattern=files/**/*.ts /glob?pattern=*.ts&cwd=files/src
    /glob?pattern=files/*.log /glob?pattern=files/*.log&includeIgnored=1 /glob?pattern=../*
    /glob?pattern=files/{bom,crlf}.txt /glob?pattern=*&maxResults=0 /glob?pattern=*&cwd=..`;
  for (const query of more.split(/\s+/)) await get(query);
}
