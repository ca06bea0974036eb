// A registry on loopback with one crate and one npm package, both named `answer`.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import type { Sandbox } from './sandbox.ts';

export class Registry {
  /** The paths that it has been asked for. */
  readonly asked: string[] = [];
  readonly #files = new Map<string, string | Buffer>();
  readonly #server: Server = createServer(({ url = '' }, response) => {
    this.asked.push(url);
    response.writeHead(this.#files.has(url) ? 200 : 404).end(this.#files.get(url));
  });

  get address(): string {
    return `127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  async start(sandbox: Sandbox): Promise<void> {
    await once(this.#server.listen(0, '127.0.0.1').unref(), 'listening');
    sandbox.write(
      'packages/answer-1.0.0/Cargo.toml',
      '[package]\nname = "answer"\nversion = "1.0.0"\nedition = "2021"',
    );
    sandbox.write('packages/answer-1.0.0/src/lib.rs', 'pub const ANSWER: u8 = 42;');
    sandbox.write('packages/package/package.json', { name: 'answer', version: '1.0.0' });
    sandbox.write('packages/package/index.js', 'module.exports = 42;');
    const pack = (name: string) => execFileSync('tar', ['-cz', name], { cwd: join(sandbox.root, 'packages') });
    const [crate, url] = [pack('answer-1.0.0'), `http://${this.address}`];
    const cksum = createHash('sha256').update(crate).digest('hex');
    const version = { name: 'answer', version: '1.0.0', dist: { tarball: `${url}/answer.tgz` } };
    this.#files
      .set('/config.json', JSON.stringify({ dl: url }))
      .set('/an/sw/answer', JSON.stringify({ name: 'answer', vers: '1.0.0', deps: [], features: {}, cksum }))
      .set('/answer/1.0.0/download', crate)
      .set(
        '/answer',
        JSON.stringify({ name: 'answer', 'dist-tags': { latest: '1.0.0' }, versions: { '1.0.0': version } }),
      )
      .set('/answer.tgz', pack('package'));
  }
}
