// The network between browser and daemon. Its port stays the same when the daemon restarts on another.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { createServer as createTlsServer, type TlsOptions } from 'node:tls';

/** The browser maps it to loopback, but it is not a secure context without TLS. */
export const NAMED_HOST = 'console.test';

/** Makes a certificate for loopback in this directory. */
export function selfSigned(directory: string): { cert: Buffer; key: Buffer } {
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1';
  const uses = '-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE';
  execFileSync('openssl', `${request} ${uses} -keyout key.pem -out cert.pem`.split(' '), {
    cwd: directory,
    stdio: 'pipe',
  });
  return { cert: readFileSync(join(directory, 'cert.pem')), key: readFileSync(join(directory, 'key.pem')) };
}

export class Relay {
  /** `down` refuses connections; `deaf` carries requests to the daemon, and loses all that comes back. */
  flow: 'up' | 'down' | 'deaf' = 'up';
  readonly #sockets = new Set<Socket>();
  readonly #server;
  /** What the daemon has sent, while that is delayed. */
  #late?: [Socket, Buffer][];

  /** With a certificate, it is a proxy at which TLS ends. */
  constructor(daemonPort: () => number, tls?: TlsOptions) {
    const carry = (browser: Socket): void => {
      if (this.flow === 'down') return void browser.destroy();
      const daemon = connect({ port: daemonPort(), host: '127.0.0.1', noDelay: true });
      browser.pipe(daemon);
      daemon.on('data', (bytes: Buffer) => {
        if (this.#late) this.#late.push([browser, bytes]);
        else if (this.flow === 'up' && !browser.write(bytes)) daemon.pause();
      });
      browser.on('drain', () => daemon.resume());
      for (const [socket, other] of [
        [browser, daemon],
        [daemon, browser],
      ]) {
        this.#sockets.add(socket);
        socket.on('error', () => other.destroy());
        socket.on('close', () => {
          this.#sockets.delete(socket);
          other.end();
        });
      }
    };
    this.#server = tls ? createTlsServer({ noDelay: true, ...tls }, carry) : createServer({ noDelay: true }, carry);
  }

  async listen(): Promise<number> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    return (this.#server.address() as AddressInfo).port;
  }

  /** Keeps back what the daemon sends, until the returned function is called. */
  delay(): () => void {
    this.#late = [];
    return () => {
      for (const [browser, bytes] of this.#late ?? []) browser.write(bytes);
      this.#late = undefined;
    };
  }

  /** Breaks every connection, and goes on as `flow`. */
  cut(flow: Relay['flow']): void {
    for (const socket of this.#sockets) socket.destroy();
    this.flow = flow;
  }

  close(): void {
    this.cut('down');
    this.#server.close();
  }
}
