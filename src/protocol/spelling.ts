/** A message names a setting as its user writes it: as a variable, or as an option of `createConsumer`. */
export type Spelling = 'variable' | 'option';

/** Takes a name of config/schema.ts, such as `drainTimeout`, or one of librdkafka's, such as `kafka.group.id`. */
export type Spell = (name: string) => string;

export const SPELL: Record<Spelling, Spell> = {
  variable: (name) =>
    name.startsWith('kafka.')
      ? name.replaceAll('_', '__').replaceAll('-', '___').replaceAll('.', '_').toUpperCase()
      : `KEYLANE_${name.replace(/[A-Z]/g, '_$&').toUpperCase()}`,
  option: (name) => name.replace(/^kafka\.(.*)/s, "kafka['$1']"),
};
