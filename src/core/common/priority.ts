/** What lower priorities keep of a limit, or of a busy thread, so that they never stop. */
export const LOWER_SHARE = 1 / 20;
