/** librdkafka's, by their names. */
export type Properties = Record<string, string>;
