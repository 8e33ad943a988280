/** The group, never joined, whose commits carry another's pauses and commands. */
export const controlGroupOf = (group: string): string => `${group}.control`;
