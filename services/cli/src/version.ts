/** The root package's, filled in by the bundler. */
declare const SKETCHD_VERSION: string;

export const VERSION = SKETCHD_VERSION;
