import { Counter, Gauge, Registry, Summary } from 'prom-client';
import { expect, test } from 'vitest';
import { HandlerMetrics } from '../../src/observe/handler-metrics.js';

function report(value) {
  const registers = [new Registry()];
  new Counter({ name: 'done_total', help: 'h', registers }).inc(value);
  new Gauge({ name: 'deepest', help: 'h', aggregator: 'max', registers }).set(value);
  new Summary({ name: 'took', help: 'h', registers }).observe(value);
  return registers[0].getMetricsAsJSON();
}

async function samples(metrics, reports) {
  return (await metrics.sum(reports).metrics()).split('\n').filter((line) => /^\w/.test(line));
}

test("a gauge's aggregator is honoured, and quantiles are not added up", async () => {
  const metrics = new HandlerMetrics([], expect.unreachable);
  const reports = [await report(2), await report(3)];
  expect(await samples(metrics, reports)).toEqual(['done_total 5', 'deepest 3', 'took_sum 5', 'took_count 2']);
});

test('counts add up over many lives of a thread, and gauges do not', async () => {
  const metrics = new HandlerMetrics([], expect.unreachable);
  for (const value of [10, 20]) metrics.threadDied(0, await report(value));
  expect(await samples(metrics, [undefined])).toEqual(['done_total 30', 'took_sum 30', 'took_count 2']);
  expect(await samples(metrics, [await report(1)])).toEqual([
    'done_total 31',
    'deepest 1',
    'took_sum 31',
    'took_count 3',
  ]);
});

test('no counter falls when a registry cannot be read, or when its thread then dies', async () => {
  const warnings = [];
  const metrics = new HandlerMetrics([], (message) => warnings.push(message));
  metrics.sum([await report(4)]);
  for (const broken of [undefined, [{ name: 'no_values' }], 'text'])
    expect(await samples(metrics, [broken])).toContain('done_total 4');
  metrics.threadDied(0, undefined);
  expect(await samples(metrics, [undefined])).toContain('done_total 4');
  expect(warnings).toEqual([expect.stringContaining('registry is not served')]);
});

test("a name that a process metric's series has is left out", async () => {
  const values = [{ value: 1, labels: {} }];
  const named = ['gc', 'gc_count', 'gc_other'].map((name) => ({ name, help: 'h', type: 'gauge', values }));
  expect(await samples(new HandlerMetrics(['gc'], expect.unreachable), [named])).toEqual(['gc_other 1']);
});
