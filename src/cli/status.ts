import type { Command } from 'commander';

export function addStatus(program: Command): void {
  program
    .command('status')
    .description('ask a running worker what it owns and why it lags')
    .argument('[url]', 'its URL, host or port (default: KEYLANE_HTTP_ADDRESS, else 127.0.0.1:9464)')
    .action(async (typed: string | undefined, _options: unknown, command: Command) => {
      const { fetchStatus, statusText, statusUrl } = await import('./status-client.js');
      const url = statusUrl(typed?.trim() || process.env.KEYLANE_HTTP_ADDRESS?.trim() || '127.0.0.1');
      if (url instanceof Error) return command.error(`keylane: ${url.message}`);
      console.log(statusText(await fetchStatus(url)));
    });
}
