import { backoffMs, type Ports } from '../common/index.js';
import { DEFAULT_METADATA_BYTES } from './gap-map.js';

const FIRST_TRIAL_MS = 5000;
const SLOWEST_TRIAL_MS = 600_000;
/** Room for an empty map. */
const LEAST_TRIAL_BYTES = 64;

/**
 * How long a commit's metadata may be. A refusal lowers it. It rises again only when a padded commit has been accepted,
 * because records are admitted on the promise that their gap map will fit.
 */
export class MetadataLimit {
  bytes = DEFAULT_METADATA_BYTES;

  readonly #ports: Ports;
  #trialAtMs = Infinity;
  #refusals = 0;

  constructor(ports: Ports) {
    this.#ports = ports;
  }

  /** The length to try now, if it is time for a trial. */
  trialBytes(nowMs: number): number | undefined {
    return nowMs >= this.#trialAtMs ? Math.max(LEAST_TRIAL_BYTES, 2 * this.bytes) : undefined;
  }

  trialAccepted(bytes: number): void {
    this.#set(bytes, true);
    if (bytes < DEFAULT_METADATA_BYTES) return;
    this.#trialAtMs = Infinity;
    this.#refusals = 0;
  }

  trialRefused(): void {
    const ports = this.#ports;
    this.#trialAtMs = ports.nowMs() + backoffMs(++this.#refusals, FIRST_TRIAL_MS, SLOWEST_TRIAL_MS, ports.random());
  }

  /** `longestBytes` is the longest metadata of the request, which is the only one that is sure to be at fault. */
  refused(longestBytes: number): void {
    if (longestBytes > this.bytes || longestBytes === 0) return;
    this.#set(2 ** Math.ceil(Math.log2(longestBytes) - 1), false);
    this.#refusals = 0;
    this.trialRefused();
  }

  #set(bytes: number, raised: boolean): void {
    this.bytes = bytes;
    this.#ports.emit({ type: 'gap-map-limit', bytes, raised });
  }
}
