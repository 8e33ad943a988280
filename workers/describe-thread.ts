/** Tells a command what the handler's module exports. It loads it as a worker would, and calls nothing. */
import { toFailure } from '../src/handler/failure.js';
import type { Failure, RouteDescription } from '../src/protocol/messages.js';
import { loadRoutes } from './load-handler.js';
import { port, prepareSideThread } from './side-thread.js';

const answer: RouteDescription[] | Failure = await prepareSideThread()
  .then(loadRoutes)
  .then((routes) => routes.map(({ description }) => description), toFailure);
port.postMessage(answer);
