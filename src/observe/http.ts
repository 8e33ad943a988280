import { once } from 'node:events';
import { createServer, type Server } from 'node:http';

export interface Page {
  status?: number;
  type?: string;
  headers?: Record<string, string>;
  body: string;
}

export type Routes = Record<string, () => Page | Promise<Page>>;

/** A read-only server. It rejects when it cannot listen. */
export async function serve(
  host: string,
  port: number,
  routes: Routes,
  onError: (error: unknown) => void,
): Promise<Server> {
  const answer = async (method = '', url = ''): Promise<Page> => {
    const path = url.split('?')[0];
    if (!Object.hasOwn(routes, path))
      return { status: 404, body: `Not found. Try ${Object.keys(routes).join(', ')}\n` };
    if (method !== 'GET' && method !== 'HEAD') return { status: 405, body: 'Only GET and HEAD are served\n' };
    try {
      return await routes[path]();
    } catch (error) {
      onError(error);
      return { status: 500, body: 'This route failed: see the log\n' };
    }
  };
  const server = createServer((request, response) => {
    void answer(request.method, request.url).then(
      ({ status = 200, type = 'text/plain; charset=utf-8', headers, body }) => {
        response.writeHead(status, {
          'content-type': type,
          'cache-control': 'no-store',
          'x-content-type-options': 'nosniff',
          ...headers,
        });
        response.end(body);
      },
    );
  });
  await once(server.listen(port, host), 'listening');
  return server;
}
