import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFailed, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { freePort } from '../../scripts/lib/ports.mjs';
import { jsonOf } from '../support/oncall.js';
import { scenario, until } from '../support/scenario.js';

const pathOf = (name) => fileURLToPath(new URL(`../../${name}`, import.meta.url));
const read = (name) => readFileSync(pathOf(name), 'utf8');
const dashboard = JSON.parse(read('deploy/grafana/dashboard.json'));
const rules = parse(read('deploy/prometheus/alerts.yml')).groups.flatMap((group) => group.rules);

function expectPromtool(args, input) {
  const { status, stdout, stderr, error } = spawnSync('promtool', args, { input, encoding: 'utf8' });
  expect(status, error?.message ?? stdout + stderr).toBe(0);
}

/** Runs Prometheus on the shipped configuration, but for its targets and intervals. Returns a client of its API. */
async function startPrometheus(dir, workers) {
  const config = parse(read('deploy/prometheus/prometheus.yml'));
  const targets = await Promise.all(workers.map(async (worker) => new URL(await worker.url()).host));
  config.global = { scrape_interval: '1s', evaluation_interval: '1s' };
  config.rule_files = config.rule_files.map((name) => pathOf(`deploy/prometheus/${name}`));
  config.scrape_configs = [{ job_name: config.scrape_configs[0].job_name, static_configs: [{ targets }] }];
  writeFileSync(join(dir, 'prometheus.yml'), stringify(config));
  const address = `127.0.0.1:${await freePort()}`;
  const flags = ['--config.file=prometheus.yml', '--storage.tsdb.path=tsdb', `--web.listen-address=${address}`];
  const child = spawn('prometheus', flags, { cwd: dir, stdio: ['ignore', 'ignore', 'pipe'] });
  const closed = once(child, 'close');
  let log = '';
  child.stderr.on('data', (text) => (log += text));
  onTestFailed(() => console.log(log));
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await closed;
  });
  await until('Prometheus', () =>
    fetch(`http://${address}/-/ready`).then(
      ({ ok }) => ok,
      () => false,
    ),
  );
  return async (path, parameters = {}) => {
    const answer = await (await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`)).json();
    if (answer.status !== 'success') throw new Error(`${parameters.query ?? path}: ${answer.error}`);
    return answer.data;
  };
}

test('promtool accepts the configuration, and the alerts pass their tests', () => {
  expectPromtool(['check', 'config', pathOf('deploy/prometheus/prometheus.yml')]);
  expectPromtool(['test', 'rules', pathOf('deploy/prometheus/alerts.test.yml')]);
});

test('every alert has a test and a section in the runbook that ends in a command', () => {
  for (const { alert } of rules.filter((rule) => rule.alert)) {
    expect(read('deploy/prometheus/alerts.test.yml')).toContain(alert);
    const section = read('docs/runbook.md')
      .split(/^## /m)
      .find((text) => text.startsWith(`${alert}\n`));
    expect(section).toMatch(/^keylane .*\n```\n*$/m);
  }
});

test("the dashboard's first row is lag, rebalances and duplicates", () => {
  const titles = dashboard.panels.filter(({ gridPos }) => gridPos.y === 0).map(({ title }) => title);
  expect(titles).toEqual(['Lag', 'Rebalances a minute', 'Duplicates']);
});

test('Prometheus scrapes a worker, every dashboard query finds data, and a dead letter raises its alert', async () => {
  const s = await scenario({ partitions: 3 });
  await jsonOf(s, `pause ${s.topic}:2`);
  // More than the buffer holds, so that the key is parked.
  await s.produce(3000, { make: () => ({ key: 'held', partition: 0 }) });
  s.traffic(50);
  const worker = s.worker({
    env: {
      KEYLANE_BUFFER_BYTES: '1MiB',
      KEYLANE_DEAD_LETTER_TOPIC: await s.createTopic(`${s.topic}-dead`),
      KAFKA_GROUP_INSTANCE_ID: 'one',
    },
    handle: ({ key }, _, { gate, PermanentError }) => {
      if (String(key) === 'bad') throw new PermanentError('bad');
      return String(key) === 'held' && gate('never');
    },
  });
  const api = await startPrometheus(s.dir, [worker]);
  const values = async (query) => (await api('query', { query })).result.map(({ value }) => Number(value[1]));
  const hasData = async (query) => (await values(query)).some(Number.isFinite);
  await until('two scrapes of a working worker', () => hasData('rate(keylane_handler_duration_seconds_count[1m]) > 0'));
  expectPromtool(['check', 'metrics'], (await worker.scrape()).text);

  const [, series, label] = /^label_values\((\w+), (\w+)\)$/.exec(dashboard.templating.list[1].query);
  const [job] = await api(`label/${label}/values`, { 'match[]': series });
  for (const { expr } of dashboard.panels.flatMap(({ targets }) => targets)) {
    const query = expr.replaceAll('$job', job).replaceAll('$__rate_interval', '1m');
    await until(`data for ${query}`, () => hasData(query), 15_000);
  }
  const { query } = parse(read('deploy/kubernetes/autoscaling.yaml')).spec.triggers[0].metadata;
  // The parked key's records, and the paused partition's, call for no more workers.
  await until('a small backlog', async () => (await values(query.replaceAll('"keylane"', `"${job}"`)))[0] < 100);
  // The alerts' own tests make their series up, so they would not notice a wrong name or label.
  const selectors = rules.flatMap(({ expr }) => expr.match(/\b(job:keylane|keylane_|process_|up\b)[\w:]*(\{.*?\})?/g));
  for (const selector of new Set(selectors)) await until(`data for ${selector}`, () => hasData(selector), 15_000);

  await s.produce(1, { make: () => ({ key: 'bad', partition: 1 }) });
  const firing = await until('an alert', async () => {
    const found = (await api('alerts')).alerts.filter(({ state }) => state === 'firing');
    return found.length > 0 && found;
  });
  expect(firing).toMatchObject([{ labels: { alertname: 'KeylaneDeadLetters', topic: s.topic } }]);
  const evaluated = (await api('rules')).groups.flatMap((group) => group.rules);
  expect(evaluated.map(({ health }) => health)).toEqual(rules.map(() => 'ok'));
});
