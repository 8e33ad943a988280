import type { Command } from 'commander';

export function addStatus(program: Command): void {
  program
    .command('status')
    .description('ask a running worker what it owns and why it lags')
    .argument('[url]', 'its URL, host or port (default: KEYLANE_HTTP_ADDRESS, else 127.0.0.1:9464)')
    .option('--all', 'show every row of a long table')
    .option('--json', 'print what /status answers')
    .action(
      async (typed: string | undefined, { all = false, json }: { all?: boolean; json?: boolean }, command: Command) => {
        const { fetchStatus, statusText, statusUrl } = await import('./status-client.js');
        const url = statusUrl(typed?.trim() || process.env.KEYLANE_HTTP_ADDRESS?.trim() || '127.0.0.1');
        if (url instanceof Error) return command.error(`keylane: ${url.message}`);
        const status = await fetchStatus(url);
        const { printableJson } = await import('../harness/terminal.js');
        console.log(json ? printableJson(status) : statusText(status, all));
      },
    );
}
