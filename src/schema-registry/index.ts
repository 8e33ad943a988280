export type { EncodeOptions } from './choice.js';
export { createDecoder, type Decoder } from './decoder.js';
export { createEncoder, type Encoder } from './encoder.js';
export type { DecoderOptions, EncoderOptions } from './options.js';
