import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Logger } from 'pino';
import type { Settings } from '../config/settings.js';
import { serve } from '../observe/http.js';
import { endpointsOf } from './endpoints.js';
import type { Member } from './member.js';

/** Serves a member's endpoints, if the settings ask for that. When the address cannot be used, it stops the member. */
export async function listen(member: Member, { variables }: Settings, log: Logger): Promise<Server | undefined> {
  const address = variables.KEYLANE_HTTP_ADDRESS;
  if (address === 'off') return undefined;
  try {
    const onError = (err: unknown): void => log.error({ event: 'http-failed', err }, 'An HTTP route failed');
    const server = await serve(address.host, address.port, endpointsOf(member), onError);
    const { port } = server.address() as AddressInfo;
    log.info({ event: 'listening', host: address.host, port }, 'Serving metrics and probes');
    return server;
  } catch (error) {
    const message = `KEYLANE_HTTP_ADDRESS cannot be used (${(error as Error).message}): choose another, or off`;
    log.fatal({ event: 'cannot-start' }, message);
    member.stop('settings', message);
    return undefined;
  }
}
