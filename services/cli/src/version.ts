/** The root package's version, filled in by the bundler. */
declare const SKETCHD_VERSION: string;

export const VERSION = SKETCHD_VERSION;
