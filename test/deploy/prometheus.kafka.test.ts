import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFailed, onTestFinished, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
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

const { query: scalingQuery } = parse(read('deploy/kubernetes/autoscaling.yaml')).spec.triggers[0].metadata;

/** What Prometheus would discover of a pod of the shipped Deployment. */
function podLabels() {
  const { metadata, spec } = parseAllDocuments(read('deploy/kubernetes/deployment.yaml'))[0].toJS().spec.template;
  const labels = Object.entries(metadata.labels).map(([name, value]) => [
    `__meta_kubernetes_pod_label_${name.replace(/\W/g, '_')}`,
    value,
  ]);
  return { ...Object.fromEntries(labels), __meta_kubernetes_pod_container_port_name: spec.containers[0].ports[0].name };
}

/** Runs Prometheus on the configuration for Kubernetes, but for its discovery and intervals. Returns a client of its API. */
async function startPrometheus(dir, workers) {
  const config = parse(read('deploy/prometheus/kubernetes.yml'));
  const targets = await Promise.all(workers.map(async (worker) => new URL(await worker.url()).host));
  config.global = { scrape_interval: '1s', evaluation_interval: '1s' };
  config.rule_files = config.rule_files.map((name) => pathOf(`deploy/prometheus/${name}`));
  const [{ job_name, relabel_configs }] = config.scrape_configs;
  config.scrape_configs = [{ job_name, relabel_configs, static_configs: [{ targets, labels: podLabels() }] }];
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

test("the autoscaler's query leaves out only the routes that have an outage, and other groups", async () => {
  const { dir } = await scenario({ create: false });
  const job = podLabels().__meta_kubernetes_pod_label_job;
  const series = (name, labels, values, of = job) => ({ series: `keylane_${name}{job="${of}",${labels}}`, values });
  const input_series = [
    ...['a', 'b'].flatMap((instance) => [
      series('route_info', `instance="${instance}",route="pay",topic="payments"`, '1 1 1'),
      series('route_info', `instance="${instance}",route="mail",topic="mails"`, '1 1 1'),
      series('route_outage', `instance="${instance}",route="pay"`, instance === 'a' ? '0 1 1' : '0 0 0'),
      series('route_outage', `instance="${instance}",route="mail"`, '0 0 1'),
      series('backlog_records', `instance="${instance}",topic="mails",partition="0"`, '30 30 30'),
    ]),
    series('backlog_records', 'instance="a",topic="payments",partition="0"', '500 500 500'),
    series('backlog_records', 'instance="b",topic="payments",partition="1"', '400 400 400'),
    series('backlog_records', 'instance="c",topic="other",partition="0"', '7 7 7', 'keylane-other'),
  ];
  const promql_expr_test = [[930], [30], [0], []].map((values, step) => ({
    expr: scalingQuery,
    eval_time: `${values.length > 0 ? step : 20}m`,
    exp_samples: values.map((value) => ({ labels: '{}', value })),
  }));
  writeFileSync(join(dir, 'test.yml'), stringify({ tests: [{ interval: '1m', input_series, promql_expr_test }] }));
  expectPromtool(['test', 'rules', join(dir, 'test.yml')]);
});

test('every alert has a test and a section in the runbook that ends in a command', () => {
  for (const { alert } of rules.filter((rule) => rule.alert)) {
    expect(read('deploy/prometheus/alerts.test.yml')).toContain(alert);
    const section = read('docs/running/runbook.md')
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
  await jsonOf(s, `pause ${s.topic}:2 --new-group`);
  // More than the buffer holds, so that the key is parked.
  await s.produce(3000, { make: () => ({ key: 'held', partition: 0 }) });
  s.traffic(50);
  const worker = s.worker({
    env: {
      KEYLANE_BUFFER_BYTES: '1MiB',
      KEYLANE_DELAY: '1ms',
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
  // The parked key's records, and the paused partition's, call for no more workers.
  await until('a small backlog', async () => (await values(scalingQuery))[0] < 100);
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
