/** Quotes `words` as one command line for a POSIX shell. */
export function shellLine(words: readonly (string | number)[]): string {
  const quoted = (word: string): string =>
    /^[\w.,:=/@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
  return words.map(String).map(quoted).join(" ");
}
