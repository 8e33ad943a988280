import { backoffMs, type Ports } from '../common/index.js';
import { DEFAULT_METADATA_BYTES, LONGEST_BYTES, mostParkedKeys } from './gap-map.js';

const FIRST_TRIAL_MS = 5000;
const SLOWEST_TRIAL_MS = 600_000;
/** Room for an empty map. */
const LEAST_TRIAL_BYTES = 64;

/**
 * How long a commit's metadata may be. A refusal lowers it. It rises again only when a padded commit has been accepted,
 * because records are admitted on the promise that their gap map will fit. Above the default that is tried only on demand.
 */
export class MetadataLimit {
  bytes = DEFAULT_METADATA_BYTES;

  readonly #ports: Ports;
  #trialAtMs = Infinity;
  #notBeforeMs = 0;
  #refusals = 0;
  #everLowered = false;

  constructor(ports: Ports) {
    this.#ports = ports;
  }

  /** The length to try now, if it is time for a trial. */
  trialBytes(nowMs: number): number | undefined {
    return nowMs >= this.#trialAtMs ? Math.max(LEAST_TRIAL_BYTES, doubled(this.bytes)) : undefined;
  }

  /** More keys could be parked with a longer map. */
  wantMore(): void {
    if (this.bytes < LONGEST_BYTES) this.#trialAtMs = this.#notBeforeMs;
  }

  /** An earlier owner's map shows what limit that one had found. Under a lower one, our first commit would cut it. */
  inherit(length: number, parkedKeys: number): void {
    if (this.#everLowered) return;
    let { bytes } = this;
    while (bytes < LONGEST_BYTES && (bytes < length || mostParkedKeys(bytes) < parkedKeys)) bytes = doubled(bytes);
    if (bytes > this.bytes) this.#set(bytes, true);
  }

  trialAccepted(bytes: number): void {
    this.#set(bytes, true);
    if (bytes < DEFAULT_METADATA_BYTES) return;
    this.#trialAtMs = Infinity;
    this.#notBeforeMs = this.#refusals = 0;
  }

  trialRefused(): void {
    const ports = this.#ports;
    this.#notBeforeMs = ports.nowMs() + backoffMs(++this.#refusals, FIRST_TRIAL_MS, SLOWEST_TRIAL_MS, ports.random());
    this.#trialAtMs = this.bytes < DEFAULT_METADATA_BYTES ? this.#notBeforeMs : Infinity;
  }

  /** `longestBytes` is the longest metadata of the request, which is the only one that is sure to be at fault. */
  refused(longestBytes: number): void {
    if (longestBytes > this.bytes || longestBytes === 0) return;
    this.#everLowered = true;
    this.#set(2 ** Math.ceil(Math.log2(longestBytes) - 1), false);
    this.#refusals = 0;
    this.trialRefused();
  }

  #set(bytes: number, raised: boolean): void {
    this.bytes = bytes;
    this.#ports.emit({ type: 'gap-map-limit', bytes, raised });
  }
}

function doubled(bytes: number): number {
  return Math.min(LONGEST_BYTES, 2 * bytes);
}
