import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

/** Below the ports that the kernel gives to connections, since a server binds its own only seconds later. */
const [FIRST, END] = [12_000, 32_000];

/** A TCP port on loopback that nothing listens on, and that no other caller gets while this process lives. */
export async function freePort() {
  for (;;) {
    const port = randomInt(FIRST, END);
    // The UDP port of that number is the lock.
    const lock = createSocket('udp4').unref();
    try {
      await once(lock.bind(port, '127.0.0.1'), 'listening');
      const server = createServer().listen(port, '127.0.0.1');
      await once(server, 'listening');
      await once(server.close(), 'close');
      return port;
    } catch (error) {
      lock.close();
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'EADDRINUSE') throw error;
    }
  }
}
