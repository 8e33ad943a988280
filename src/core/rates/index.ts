/** A rate limit that routes share: which route gets each token, and which member has how much of it. */
export { SharedLimit, type LimitedRoute } from './shared-limit.js';
