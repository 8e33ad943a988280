import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { root } from '../../scripts/lib/shell.mjs';
import { readSettings } from '../../src/config/settings.js';
import { duration, size } from '../../src/config/values.js';
import { addon } from '../../src/kafka/addon.js';

const read = (path) => readFileSync(join(root, path), 'utf8');
const IMAGE_ENV = Object.fromEntries(
  /^ENV (.*)$/m
    .exec(read('Dockerfile'))[1]
    .split(' ')
    .map((pair) => pair.split('=')),
);

/** As a container of the image sees them, with a handler that exists here. */
function settingsOf(env) {
  const all = { ...IMAGE_ENV, ...env, KEYLANE_HANDLER: join(root, 'deploy/compose/handler.ts') };
  return readSettings(all, (name, value) => addon.checkProperty(name, value));
}

function load(file) {
  const documents = parseAllDocuments(read(`deploy/kubernetes/${file}`));
  expect(documents.flatMap(({ errors }) => errors)).toEqual([]);
  const objects = Object.fromEntries(documents.map((each) => each.toJS()).map((each) => [each.kind, each]));
  const workload = objects.Deployment ?? objects.StatefulSet;
  const pod = workload.spec.template.spec;
  const [container] = pod.containers;
  const settingsOfPod = (ordinal) => {
    const fields = { 'metadata.name': `${workload.metadata.name}-${ordinal}` };
    const valueOf = ({ value, valueFrom }) => value ?? fields[valueFrom.fieldRef.fieldPath];
    return settingsOf(Object.fromEntries(container.env.map((entry) => [entry.name, valueOf(entry)])));
  };
  return { objects, spec: workload.spec, pod, container, settingsOfPod, settings: settingsOfPod(0) };
}

describe.each(['deployment.yaml', 'statefulset.yaml'])('%s', (file) => {
  test('has settings that need no warning, and no service links', () => {
    const { settings, pod } = load(file);
    expect(settings.warnings).toEqual([]);
    expect(pod.enableServiceLinks).toBe(false);
  });

  test('gives a worker longer to stop than it takes', () => {
    const { settings, pod } = load(file);
    expect(1000 * pod.terminationGracePeriodSeconds).toBeGreaterThan(settings.shutdownTimeout);
  });

  test('probes the port that the worker serves, and restarts nothing for being unready', () => {
    const { settings, container } = load(file);
    const [{ name: port, containerPort }] = container.ports;
    expect(settings.httpAddress).toEqual({ host: '0.0.0.0', port: containerPort });
    expect(container).toMatchObject({
      startupProbe: { httpGet: { path: '/livez', port } },
      livenessProbe: { httpGet: { path: '/livez', port } },
      readinessProbe: { httpGet: { path: '/readyz', port } },
    });
  });

  test("gives its pods the job that the autoscaler's query and the alerts ask for", () => {
    const { spec, container } = load(file);
    const { selector, jobLabel, podMetricsEndpoints } = parse(read('deploy/kubernetes/pod-monitor.yaml')).spec;
    expect([selector, podMetricsEndpoints[0].port]).toEqual([spec.selector, container.ports[0].name]);
    const job = spec.template.metadata.labels[jobLabel];
    expect(new Set(read('deploy/kubernetes/autoscaling.yaml').match(/(?<=job=")[^"]+/g))).toEqual(new Set([job]));
    expect(job).toMatch(new RegExp(`^${/job=~"(.*?)"/.exec(read('deploy/prometheus/alerts.yml'))[1]}$`));
  });

  test('has memory for the buffer and every heap', () => {
    const { settings, container } = load(file);
    const { bufferBytes: buffer, workerHeapBytes: heap } = settings;
    expect(size(0).parse(container.resources.limits.memory)).toBeGreaterThan(buffer + settings.threads * heap);
  });

  test('lets one pod go at a time, with time for a drain in between', () => {
    const { objects, spec, settings } = load(file);
    const { selector } = spec;
    expect(spec.template.metadata.labels).toMatchObject(selector.matchLabels);
    expect(objects.PodDisruptionBudget.spec).toMatchObject({ maxUnavailable: 1, selector });
    expect(1000 * spec.minReadySeconds).toBeGreaterThan(settings.timeouts.drainMs);
  });
});

test('each pod of the StatefulSet is its own static member, whose session outlasts a stop', () => {
  const { objects, spec, pod, settings, settingsOfPod } = load('statefulset.yaml');
  const ids = [0, 1].map((ordinal) => settingsOfPod(ordinal).kafka['group.instance.id']);
  expect(ids).toEqual(['orders-worker-0', 'orders-worker-1']);
  expect(settings.timeouts.sessionMs).toBeGreaterThan(1000 * pod.terminationGracePeriodSeconds);
  expect(spec.serviceName).toBe(objects.Service.metadata.name);
});

test("the Deployment's pods, whose names never come back, are not static members", () => {
  expect(load('deployment.yaml').settings.kafka).not.toHaveProperty(['group.instance.id']);
});

describe('compose.yaml', () => {
  const { services } = parse(read('deploy/compose.yaml'), { merge: true });

  test('gives the worker valid settings, an address that Kafka advertises, and time to stop', () => {
    const { warnings, kafka, shutdownTimeout } = settingsOf(services.worker.environment);
    expect(warnings).toEqual([]);
    expect(services.kafka.environment.KAFKA_ADVERTISED_LISTENERS).toContain(`://${kafka['bootstrap.servers']}`);
    expect(duration(0).parse(services.worker.stop_grace_period)).toBeGreaterThan(shutdownTimeout);
  });

  test('mounts only files that exist, and publishes ports only on loopback', () => {
    const all = (field) => Object.values(services).flatMap((service) => service[field] ?? []);
    expect(all('volumes').filter((volume) => !existsSync(join(root, 'deploy', volume.split(':')[0])))).toEqual([]);
    expect(all('ports').filter((port) => !port.startsWith('127.0.0.1:'))).toEqual([]);
  });
});
